package lane

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/verbena/verbena/verbs/driver"
)

// The processes of a host share an address. One has died, and another is stopped.
func TestEvidenceOfAnotherPeerLeavesAnIdleQPAlone(t *testing.T) {
	a, b := newEnd(t), newEnd(t)
	a.peers.Listener.Close()
	b.peers.Listener.Close()
	a.connect(b, defaultCode)
	b.connect(a, defaultCode)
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
