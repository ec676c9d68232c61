package roce

import (
	"math"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/rxe/internal/queue"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

const (
	socketSize = 64 << 10
	// socketCost is what Linux charges a socket for a packet of 1 KiB that comes alone.
	socketCost = 2304
)

// socket models the one that a host's packets wait in. Its owner reads one at each interval.
type socket struct {
	interval   time.Duration // 0 if it is never read
	readUntil  time.Duration
	waiting    int
	overflowed int
	checks     int
}

// floodSocket has the pair's first host send into a socket that it can see.
func (p *pair) floodSocket(interval time.Duration) *socket {
	s := &socket{interval: interval}
	read := func() {
		for s.interval > 0 && s.readUntil+s.interval <= p.now {
			s.readUntil += s.interval
			s.waiting = max(s.waiting-1, 0)
		}
	}
	p.intercept = func(*host, *wire.Header, []byte) bool {
		read()
		if (s.waiting+1)*socketCost > socketSize {
			s.overflowed++
		} else {
			s.waiting++
		}
		return false
	}
	p.a.backlog = func(to netip.AddrPort) (int, int) {
		if to != p.b.addr {
			return 0, 0
		}
		p.launch(p.a)
		read()
		s.checks++
		return s.waiting * socketCost, socketSize
	}
	return s
}

// sendKiBs posts sends of one packet each, of which the last is signaled.
func (p *pair) sendKiBs(count int, to ...netip.AddrPort) {
	for i := range count {
		wr := driver.SendWR{Op: driver.OpSend, SGL: []driver.SGE{p.a.sge(0, 1024)}}
		wr.AH = &queue.AH{PD: p.a.pd, Route: wire.Route{To: to[i%len(to)]}}
		if i == count-1 {
			wr.Flags = driver.FlagSignaled
		}
		p.send(p.qa, wr)
	}
}

func (p *pair) requireSent() {
	require.Equal(p.t, []driver.Status{driver.StatusSuccess}, statuses(p.a.cq))
}

func TestUnreliableSendersWaitForASlowReader(t *testing.T) {
	for _, kind := range []driver.QPType{driver.UC, driver.UD} {
		for _, interval := range []time.Duration{10 * time.Microsecond, ms, maxPause / 2} {
			p := newPair(t, 1, kind, 1024, usualAttr())
			s := p.floodSocket(interval)
			p.sendKiBs(120, p.b.addr)
			p.settle()
			p.requireSent()
			assert.Zero(t, s.overflowed, "%v, read every %v", kind, interval)
			assert.Less(t, p.now, 120*(interval+checkInterval), "it keeps the reader busy")
			assert.NotZero(t, p.a.counters()["tx_pauses"])
		}
	}
}

func TestDatagramsToOthersDoNotHideAFullSocket(t *testing.T) {
	p := newPair(t, 1, driver.UD, 1024, usualAttr())
	s := p.floodSocket(ms)
	enqueue := p.intercept
	sent := 0
	p.intercept = func(from *host, h *wire.Header, payload []byte) bool {
		sent++
		return sent%2 == 1 && enqueue(from, h, payload)
	}
	p.sendKiBs(120, p.b.addr, p.a.addr)
	p.settle()
	p.requireSent()
	assert.Zero(t, s.overflowed)
}

func TestSocketThatIsNotReadPausesOnce(t *testing.T) {
	p := newPair(t, 1, driver.UD, 1024, usualAttr())
	s := p.floodSocket(0)
	for range 3 {
		p.sendKiBs(120, p.b.addr)
		p.settle()
		p.requireSent()
		assert.InDelta(t, maxPause, p.now, float64(maxCheckDelay))
	}

	// Once it is read again, it is spared again.
	*s = socket{interval: ms, readUntil: p.now}
	p.sendKiBs(120, p.b.addr)
	p.settle()
	p.requireSent()
	assert.Zero(t, s.overflowed)
}

func TestHostThatStandsStillIsNotTakenForAStoppedReader(t *testing.T) {
	p := newPair(t, 1, driver.UC, 1024, usualAttr())
	s := p.floodSocket(0)
	p.sendKiBs(120, p.b.addr)
	p.now += time.Minute
	p.run(ms)
	s.interval = ms
	s.readUntil = p.now
	p.settle()
	p.requireSent()
	assert.Zero(t, s.overflowed)
}

func TestPauseEndsWhileTheClockStandsStill(t *testing.T) {
	for name, checksPerRead := range map[string]int{"slow reader": 100, "stopped reader": math.MaxInt} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t, 1, driver.UC, 1024, usualAttr())
			p.frozen = true
			s := p.floodSocket(0)
			backlog := p.a.backlog
			p.a.backlog = func(to netip.AddrPort) (int, int) {
				if (s.checks+1)%checksPerRead == 0 {
					s.waiting = max(s.waiting-1, 0)
				}
				return backlog(to)
			}
			p.sendKiBs(120, p.b.addr)
			p.run(0)
			p.requireSent()
			assert.Zero(t, p.now)
			assert.Equal(t, checksPerRead == math.MaxInt, s.overflowed > 0)
		})
	}
}

func TestSocketThatOthersKeepFullStarvesNobody(t *testing.T) {
	p := newPair(t, 1, driver.UD, 1024, usualAttr())
	p.a.backlog = func(netip.AddrPort) (int, int) { return socketSize/2 + p.random.IntN(socketSize/4), socketSize }
	p.sendKiBs(120, p.b.addr)
	p.settle()
	p.requireSent()
	assert.Less(t, p.now, 120*3*checkInterval)
}

func TestLightTrafficChecksNoSocket(t *testing.T) {
	p := newPair(t, 1, driver.UD, 1024, usualAttr())
	s := p.floodSocket(0)
	p.sendKiBs(10, p.b.addr)
	p.requireSent()
	assert.Zero(t, s.checks)
}

func TestDestinationsAreBounded(t *testing.T) {
	ds := destinations{others: map[netip.AddrPort]destination{}}
	for port := range uint16(3 * maxDestinations) {
		ds.at(netip.AddrPortFrom(netip.IPv6Loopback(), port))
	}
	assert.LessOrEqual(t, len(ds.others), maxDestinations)
}
