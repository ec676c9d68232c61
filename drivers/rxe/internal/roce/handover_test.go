package roce

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/rxe/internal/queue"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

func TestHandoverWaitsUntilAllRequestsAreComplete(t *testing.T) {
	for _, taken := range []bool{false, true} {
		p := newPair(t, 1, driver.RC, 4096, usualAttr())
		p.send(p.qa, p.write(4096))
		calls := 0
		p.qa.Handover = func() bool {
			calls++
			assert.False(t, p.qa.SQ.InFlight())
			return taken
		}
		p.send(p.qa, p.write(8))
		assert.Zero(t, calls)
		p.settle()
		assert.Equal(t, 1, calls)
		assert.Equal(t, taken, p.qa.SQ.Next != p.qa.SQ.Tail, "the second request is left to the path that took over")
		assert.Len(t, completions(p.a.cq), map[bool]int{false: 2, true: 1}[taken])
	}
}

// Another path has sent a write of 8 packets and begun a second. The responder has
// executed some of the first, and the requester has heard of some of those.
func TestResumeGoesOnInMidMessage(t *testing.T) {
	const packets, size = 8, 8 << 10
	for executed := range packets {
		for acked := range executed + 1 {
			p := newPair(t, 1, driver.RC, 2*size, usualAttr())
			sent, _ := p.record(p.a, nil)
			second := p.write(size)
			second.SGL[0].Addr += size
			second.RemoteAddr += size
			p.qa.Handover = func() bool { return true }
			p.send(p.qa, p.write(size), second)
			first := p.qa.NextRequest()
			p.qa.SQ.Next++
			require.NotNil(t, p.qa.NextRequest())
			if executed > 0 {
				require.Equal(t, queue.Accepted, p.qb.Execute(&queue.Request{
					Op: driver.OpWrite, First: true, Addr: hostBase, RKey: p.b.region.Key(), Length: size, Payload: p.a.mem[:executed<<10],
				}))
			}
			p.qa.Acknowledge(first.First + queue.Seq(acked))

			p.qa.Resume(first.End, false)
			p.settle()
			require.Equal(t, make([]driver.Status, 2), statuses(p.a.cq))
			assert.True(t, bytes.Equal(p.a.mem, p.b.mem))
			assert.Len(t, *sent, 2*packets-acked)
			assert.Equal(t, wire.PSN(100+acked), (*sent)[0].PSN)
			assert.Zero(t, p.qa.peer.flight)
		}
	}
}

func TestResumeAfterATimeoutUsesUpARetry(t *testing.T) {
	for retries, want := range []driver.Status{driver.StatusRetryExceeded, driver.StatusSuccess} {
		attr := usualAttr()
		attr.Retries = uint8(retries)
		p := newPair(t, 1, driver.RC, 4096, attr)
		p.qa.Handover = func() bool { return true }
		p.send(p.qa, p.write(4096))
		p.qa.Resume(p.qa.NextRequest().End, true)
		p.settle()
		assert.Equal(t, []driver.Status{want}, statuses(p.a.cq))
	}
}
