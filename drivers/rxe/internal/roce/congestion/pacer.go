package congestion

import "time"

const (
	// timerGrain is how late a timer of an idle Go program can be.
	timerGrain = time.Millisecond
	// A pacer saves up for maxBurst, so that late timers cost no speed.
	maxBurst = 2 * timerGrain
)

// Pacer is a token bucket. Its zero value lets everything pass. The clock is needed only
// when the credit has run out, so once for each burst.
type Pacer struct {
	rate     Rate
	credit   Bytes
	filledAt time.Duration
}

// Open reports whether there is credit. If there is none, Refill may find some.
func (p *Pacer) Open() bool { return p.rate == 0 || p.credit > 0 }

// ClosesAfter reports whether sending an amount uses up the credit.
func (p *Pacer) ClosesAfter(amount Bytes) bool { return p.rate != 0 && p.credit <= amount }

// Spend accounts for what has been sent.
func (p *Pacer) Spend(amount Bytes) {
	if p.rate != 0 {
		p.credit -= amount
	}
}

// Refill adds the credit that has been earned. It returns 0 if the pacer is then open,
// and otherwise when to try again.
func (p *Pacer) Refill(now time.Duration) time.Duration {
	if p.Open() {
		return 0
	}
	earned := p.rate.In(min(now-p.filledAt, time.Minute))
	p.credit = min(p.credit+earned, p.rate.In(maxBurst)+1)
	p.filledAt = now
	if p.credit > 0 {
		return 0
	}
	return p.rate.TimeFor(-p.credit) + timerGrain/4
}
