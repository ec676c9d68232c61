package congestion

import "time"

const (
	minRate  Rate = 1e6 / 8
	lineRate Rate = 100e9 / 8
	// A Limiter slows down at most once in cutInterval. That leaves time to see what it
	// really sends, and for the queue that caused the notification to shrink.
	cutInterval = 2 * timerGrain
	cutFactor   = 0.85
	// Without notifications it grows by e in riseTime.
	riseTime = 25 * time.Millisecond
)

// Limiter slows a sender that has no window while congestion notifications arrive, and
// lets it speed up again when they stop. Its zero value has had none.
type Limiter struct {
	pacer            Pacer
	sent             Bytes // since cutAt
	cutAt, changedAt time.Duration
}

// Notified takes a congestion notification. The first only starts the measuring.
func (l *Limiter) Notified(now time.Duration) {
	elapsed := now - l.cutAt
	switch {
	case l.pacer.rate == 0:
		l.pacer.rate = lineRate / 2
	case elapsed < cutInterval:
		return
	case elapsed < 2*cutInterval:
		// A sender that its processor limits is far below the rate, and must still slow down.
		l.pacer.rate = min(l.pacer.rate, max(RateOf(l.sent, elapsed), l.pacer.rate/4))
		fallthrough
	default:
		l.pacer.rate = max(l.pacer.rate*cutFactor, minRate)
	}
	l.pacer.credit = min(l.pacer.credit, 0)
	l.sent = 0
	l.cutAt = now
	l.changedAt = now
}

// Open is Pacer.Open.
func (l *Limiter) Open() bool { return l.pacer.Open() }

// Spend is Pacer.Spend.
func (l *Limiter) Spend(amount Bytes) {
	l.sent += amount
	l.pacer.Spend(amount)
}

// Refill is Pacer.Refill.
func (l *Limiter) Refill(now time.Duration) time.Duration {
	l.pacer.rate *= 1 + Rate(now-l.changedAt)/Rate(riseTime)
	l.changedAt = now
	if l.pacer.rate > lineRate {
		*l = Limiter{}
	}
	return l.pacer.Refill(now)
}
