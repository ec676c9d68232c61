package lane

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/verbena/verbena/verbs/driver"
)

// newUnlinked returns two ends with default timeouts that use only packets.
func newUnlinked(t *testing.T) (a, b *end) {
	a, b = newEnd(t), newEnd(t)
	a.peers.Listener.Close()
	b.peers.Listener.Close()
	a.connect(b, defaultCode)
	b.connect(a, defaultCode)
	return a, b
}

// An inquiry goes through the socket and the goroutine that all connections of a host need.
func TestEvidenceOfAnotherPeerCausesNoInquiryAboutOneThatAnswers(t *testing.T) {
	a, b := newUnlinked(t)
	a.Lane.spread(b.addr, qpDisowned)
	a.post(driver.OpWrite)
	assert.Equal(t, driver.StatusSuccess, a.next())
	a.pass(time.Minute)
	a.post(driver.OpWrite) // which arrives after any inquiry
	assert.Equal(t, driver.StatusSuccess, a.next())
	b.Lane.Do(func() { assert.Zero(t, b.mads) })
}

// The processes of a host share an address. One has died, and another is stopped.
func TestEvidenceOfAnotherPeerLeavesAnIdleQPAlone(t *testing.T) {
	a, b := newUnlinked(t)
	b.stalled(func() {
		a.Lane.spread(b.addr, qpDisowned)
		a.pass(time.Hour)
	})
	counters := driver.Counters{}
	a.Lane.AddCounters(counters)
	assert.Positive(t, counters["keepalives"], "the peer is asked")
	assert.Less(t, counters["keepalives"], uint64(10), "but not for ever")
	a.post(driver.OpWrite)
	assert.Equal(t, driver.StatusSuccess, a.next())
}

func TestShortTimeoutDoesNotMakeAnIdleConnectionFrail(t *testing.T) {
	const keepAlive = 15 * time.Second
	a, b := newEnd(t), newEnd(t)
	a.peers.Listener.Close()
	a.connect(b, shortTimeout)
	a.Lane.Watch(a.Num(), keepAlive, func() {})
	state := func() driver.QPState {
		attr, _ := a.Query()
		return attr.State
	}
	b.stalled(func() {
		a.pass(2 * keepAlive)
		assert.Equal(t, driver.StateRTS, state())
		a.pass(2 * time.Second)
		assert.Equal(t, driver.StateError, state())
	})
}
