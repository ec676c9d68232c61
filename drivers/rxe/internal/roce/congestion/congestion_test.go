package congestion

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const (
	ms      = time.Millisecond
	segment = 1500
	budget  = 1 << 20
)

// flow drives a Controller that always has its window in flight.
type flow struct {
	Controller
	now time.Duration
}

func newFlow(local bool) *flow {
	f := &flow{Controller: New(budget, local)}
	f.SetSegment(segment)
	return f
}

func (f *flow) roundTrips(n int, rtt time.Duration) {
	for range n {
		f.now += rtt
		f.Measured(f.now, rtt)
		window := f.Window()
		for range 16 {
			f.Acknowledged(window/16, f.Window())
		}
	}
}

func TestWindowDoublesUntilCongestionAndThenGrowsBySegments(t *testing.T) {
	f := newFlow(false)
	f.roundTrips(2, ms)
	assert.Equal(t, 4*InitialWindow, f.Window())
	f.Congested(f.now)
	assert.Equal(t, 2*InitialWindow, f.Window())
	f.roundTrips(10, ms)
	assert.InDelta(t, int(2*InitialWindow+10*segment), int(f.Window()), segment/4)
	before := f.Window()
	f.Congested(f.now)
	assert.InDelta(t, beta*float64(before), int(f.Window()), 1)
}

func TestWindowOfALongPathReturnsToItsPeakSoonerThanRenos(t *testing.T) {
	f := newFlow(false)
	f.roundTrips(8, 100*ms)
	peak := f.Window()
	f.Congested(f.now)
	renoNeeds := int((peak - f.Window()) / segment)
	f.roundTrips(renoNeeds/8, 100*ms)
	assert.Greater(t, f.Window(), peak)
}

func TestWindowStaysWithinItsBounds(t *testing.T) {
	short, long, idle, crowded := newFlow(false), newFlow(false), newFlow(false), newFlow(false)
	short.roundTrips(100, shortPath)
	assert.Equal(t, Bytes(budget), short.Window(), "only the peer's buffer holds packets")
	long.roundTrips(100, 100*ms)
	assert.Equal(t, MaxWindow, long.Window())
	idle.Acknowledged(InitialWindow, InitialWindow/4)
	assert.Equal(t, InitialWindow, idle.Window())
	for i := range 100 {
		crowded.Congested(time.Duration(i) * time.Second)
	}
	assert.Equal(t, Bytes(minSegments*segment), crowded.Window())
}

func TestPacerKeepsItsRateThoughTimersAreLate(t *testing.T) {
	for _, late := range []time.Duration{0, timerGrain} {
		p := Pacer{rate: 10e6}
		var sent, longest Bytes
		for now := time.Second; now < 2*time.Second; now += p.Refill(now) + late {
			p.Refill(now)
			before := sent
			for ; p.Open(); sent += segment {
				p.Spend(segment)
			}
			longest = max(longest, sent-before)
		}
		assert.InEpsilon(t, 10e6, int(sent), 0.01)
		assert.LessOrEqual(t, longest, p.rate.In(maxBurst)+segment)
	}
}

func TestOnlyLongPathsToOtherHostsArePaced(t *testing.T) {
	for _, c := range []struct {
		remote bool
		rtt    time.Duration
		open   bool
	}{{true, 20 * ms, false}, {true, ms / 2, true}, {false, 20 * ms, true}} {
		f := newFlow(!c.remote)
		f.roundTrips(1, c.rtt)
		f.Pacer.Spend(f.Window())
		assert.Equal(t, c.open, f.Pacer.Open(), "%+v", c)
	}
}

func TestProbesBackOffToASecondButNotBelowARoundTrip(t *testing.T) {
	var near, far RTT
	near.add(ms)
	far.add(2 * time.Second)
	assert.Equal(t, 3*ms, near.ProbeInterval(ms, 0))
	assert.Equal(t, 12*ms, near.ProbeInterval(ms, 2))
	assert.Equal(t, MaxProbeInterval, near.ProbeInterval(ms, 1000))
	assert.Equal(t, 4*time.Second, far.ProbeInterval(0, 5))
}

func TestReorderingIsLearntAndForgotten(t *testing.T) {
	var r Reordering
	assert.Zero(t, r.Wait(0))
	r.Late(0, 2*ms)
	r.Late(ms, ms/10)
	learnt := r.Wait(ms)
	assert.Greater(t, learnt, 2*ms)
	r.Lost()
	assert.Less(t, r.Wait(ms), learnt)
	assert.Zero(t, r.Wait(time.Hour))
	r.Late(time.Hour, time.Minute)
	assert.Equal(t, maxReorderWait, r.Wait(time.Hour))
}
