package roce

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

const ms = time.Millisecond

var operations = map[string]driver.Opcode{"write": driver.OpWrite, "read": driver.OpRead}

// distantPair has that round trip, which a has measured.
func distantPair(t *testing.T, rtt time.Duration) *pair {
	p := newPair(t, 1, driver.RC, 1<<20, defaultAttr())
	p.carry = func(d datagram) {
		d.at = p.now + rtt/2
		p.schedule(d)
	}
	for range 8 {
		p.complete(p.write(16 << 10))
	}
	p.a.count = counters{}
	return p
}

// complete returns how long the requests take.
func (p *pair) complete(wrs ...driver.SendWR) (took time.Duration) {
	began := p.now
	p.step = func() {
		if took == 0 && p.a.cq.Len() == len(wrs) {
			took = p.now - began
		}
	}
	p.send(p.qa, wrs...)
	p.settle()
	require.Equal(p.t, make([]driver.Status, len(wrs)), statuses(p.a.cq))
	return took
}

// loseOnce loses packets of a host, given by their place in the next request of a.
func (p *pair) loseOnce(of *host, places ...int) {
	first := p.qa.Query().SendPSN
	p.record(of, func(h *wire.Header, times int) bool {
		return times == 1 && slices.Contains(places, h.PSN.Since(wire.PSN(first)))
	})
}

func TestALossCostsLittleMoreThanWhatWasLost(t *testing.T) {
	const rtt, size = 400 * time.Microsecond, 40 << 10
	for name, c := range map[string]struct {
		lost              []int
		again, roundTrips int // at most
	}{
		"one":       {[]int{5}, 2, 2},
		"the first": {[]int{0}, 2, 2},
		"two":       {[]int{5, 25}, 5, 3},
		"a burst":   {[]int{5, 6, 7, 8, 9, 10, 11, 12}, 24, 4},
	} {
		for opName, op := range operations {
			t.Run(name+"/"+opName, func(t *testing.T) {
				p := distantPair(t, rtt)
				p.qa.peer.holdsEarly = true
				request, loser := p.write(size), p.a
				if op == driver.OpRead {
					request, loser = p.read(size), p.b
				}
				p.loseOnce(loser, c.lost...)
				assert.LessOrEqual(t, p.complete(request), time.Duration(c.roundTrips)*rtt)
				assert.LessOrEqual(t, int(p.a.count.retransmits), c.again)
				assert.Zero(t, p.a.count.probes)
				assert.True(t, bytes.Equal(p.a.mem[:size], p.b.mem[:size]))
			})
		}
	}
}

func TestPeerThatDropsWhatIsEarlyIsSentItAllAgain(t *testing.T) {
	const rtt = 400 * time.Microsecond
	for _, drops := range []bool{false, true} {
		p := distantPair(t, rtt)
		if drops {
			p.b.heldBytes = maxHeld
		}
		p.loseOnce(p.a, 5)
		assert.LessOrEqual(t, p.complete(p.write(30<<10)), 3*rtt)
		assert.Equal(t, !drops, p.qa.peer.holdsEarly)
		assert.Equal(t, map[bool]uint64{false: 2, true: 26}[drops], p.a.count.retransmits)
	}
}

func TestProbesFollowTheRoundTrip(t *testing.T) {
	for _, rtt := range []time.Duration{100 * time.Microsecond, 2 * ms, 50 * ms, 300 * ms} {
		t.Run(fmt.Sprint(rtt), func(t *testing.T) {
			p := distantPair(t, rtt)
			p.loseOnce(p.a, 3)
			assert.LessOrEqual(t, p.complete(p.write(4096)), 5*rtt+2*probeSlack, "a lost tail")

			p.loseOnce(p.a, 0)
			p.complete(p.write(4096))
			p.intercept = nil
			p.a.count = counters{}
			for range 20 {
				p.complete(p.write(4096))
			}
			assert.Zero(t, p.a.count.retransmits, "after a loss, what is not lost is sent once")

			p.loseOnce(p.a, 3)
			assert.LessOrEqual(t, p.complete(p.write(4096)), 5*rtt+2*lossyProbeSlack, "a lost tail after a loss")
		})
	}
}

func TestLostUnsignaledRequestIsProbedFor(t *testing.T) {
	p := distantPair(t, ms)
	p.loseOnce(p.a, 0)
	p.receive(p.qb, 1)
	p.send(p.qa, driver.SendWR{Op: driver.OpSend})
	p.run(2 * probeSlack)
	assert.Len(t, completions(p.b.cq), 1)
}

func TestProbeToAPausedPeerDoesNotRepeatTheWindow(t *testing.T) {
	p := distantPair(t, ms)
	resumes := p.now + 3*time.Second
	p.carry = func(d datagram) {
		d.at = max(p.now, resumes) + ms
		resumes += 10 * time.Microsecond // it answers one by one
		p.schedule(d)
	}
	window := p.qa.peer.Window()
	p.complete(p.write(40 << 10))
	assert.Equal(t, 2*p.a.count.probes, p.a.count.retransmits)
	assert.Less(t, p.a.count.probes, uint64(12))
	assert.GreaterOrEqual(t, p.qa.peer.Window(), window)
}

// A program reads a flag, and then the data that the flag stands for.
func TestRepeatedReadDoesNotSeeLaterMemoryThanTheReadBehindIt(t *testing.T) {
	for name, c := range map[string]struct{ reordering, delay time.Duration }{
		"asked again for the gap":                {0, 0},
		"probed for after the data has come":     {40 * ms, 0},
		"probed for while the data is under way": {40 * ms, 20 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			p := distantPair(t, ms)
			if c.reordering > 0 {
				p.qa.peer.reordering.Late(p.now, c.reordering)
			}
			p.carry = func(d datagram) {
				d.at = p.now + ms/2
				if d.to == p.a.addr {
					d.at += c.delay
				}
				p.schedule(d)
			}
			flag, data := p.read(8), p.read(8)
			data.SGL[0].Addr += 8
			data.RemoteAddr += 8
			p.loseOnce(p.b, 0)
			clear(p.b.mem[:16])
			p.schedule(datagram{at: p.now + ms, event: func() { copy(p.b.mem, "flag setnew data") }})
			p.complete(flag, data)
			assert.Equal(t, "flag setnew data", string(p.a.mem[:16]))
		})
	}
}

// The kernel's responder takes a repeated read only if it lies within one that it has
// executed, and starts no earlier than the last repeat of that.
func TestRepeatedReadsSuitTheKernel(t *testing.T) {
	type piece struct{ start, end wire.PSN }
	for seed := range uint64(20) {
		p := newPair(t, seed, driver.RC, 1<<20, defaultAttr())
		p.b.heldBytes = maxHeld
		var executed []piece
		expected, repeats := wire.PSN(100), 0
		p.intercept = func(from *host, h *wire.Header, _ []byte) bool {
			if p.random.Float64() < 0.05 {
				return false
			}
			end := h.PSN.Add(int(h.Length) >> 10)
			switch {
			case from == p.b:
			case h.PSN == expected:
				executed = append(executed, piece{h.PSN, end})
				expected = end
			case h.PSN < expected:
				i := slices.IndexFunc(executed, func(e piece) bool { return e.start <= h.PSN && end <= e.end })
				require.GreaterOrEqual(t, i, 0, "a repeat of %d to %d", h.PSN, end)
				executed[i].start = h.PSN
				repeats++
			}
			return true
		}
		p.complete(p.read(300<<10), p.read(20<<10), p.read(1<<20))
		assert.NotZero(t, repeats)
	}
}

func TestEarlyPacketsAreBoundedAndGivenUp(t *testing.T) {
	attr := usualAttr()
	attr.MTU = driver.MTU4096
	p := newPair(t, 1, driver.RC, 4096, attr)
	naks, _ := p.record(p.b, loseAll)
	p.b.inject(p.a.addr, encode(p.request(wire.WriteMiddle, 101+maxGap), 4096))
	assert.Zero(t, p.b.heldBytes, "a packet that is far from all others")
	for i := range maxHeld / 4096 {
		p.b.inject(p.a.addr, encode(p.request(wire.WriteMiddle, 101+i), 4096))
	}
	assert.InDelta(t, maxHeld-8192, p.b.heldBytes, 8192)
	p.run(holdTime)
	assert.Zero(t, p.b.heldBytes)
	assert.Len(t, *naks, 1)

	p.b.inject(p.a.addr, encode(p.request(wire.WriteMiddle, 101), 4096))
	assert.NotZero(t, p.b.heldBytes)
	destroy(p.qb)
	assert.Zero(t, p.b.heldBytes)
}

func TestRepairReportsAKeyThatHasGone(t *testing.T) {
	p := distantPair(t, ms)
	p.loseOnce(p.a, 1)
	p.send(p.qa, p.write(8192))
	require.NoError(t, p.a.Group.Deregister(p.a.region))
	p.settle()
	assert.Equal(t, []driver.Status{driver.StatusLocalProtection}, statuses(p.a.cq))
}

func TestLossesAndNeedlessProbesAreNotTakenForReordering(t *testing.T) {
	for name, op := range operations {
		p := distantPair(t, ms)
		request := p.write(256 << 10)
		request.Op = op
		var last time.Duration
		p.carry = func(d datagram) {
			last = max(last, p.now+ms/2)
			if p.random.IntN(50) == 0 {
				last += 20 * ms // a host is off its processor
			}
			d.at = last
			p.schedule(d)
		}
		sent := map[wire.PSN]bool{}
		p.intercept = func(_ *host, h *wire.Header, payload []byte) bool {
			if len(payload) == 0 || sent[h.PSN] {
				return true
			}
			sent[h.PSN] = true
			return p.random.IntN(30) > 0
		}
		for range 20 {
			p.complete(request)
			require.Zero(t, p.qa.peer.reordering.Wait(p.now)+p.qb.peer.reordering.Wait(p.now), name)
		}
		assert.NotZero(t, p.a.count.probes, name)
	}
}
