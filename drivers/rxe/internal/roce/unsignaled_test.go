package roce

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

func (p *pair) unsignaledWrite() driver.SendWR {
	wr := p.write(8)
	wr.Flags = 0
	return wr
}

func TestUnsignaledRequestsShareOneLateACK(t *testing.T) {
	p := newPair(t, 1, driver.RC, 4096, usualAttr())
	acks, at := p.record(p.b, nil)
	p.receive(p.qb, 1, p.b.sge(0, 8))
	p.send(p.qa, p.unsignaledWrite(), driver.SendWR{Op: driver.OpSend}, p.unsignaledWrite())
	p.settle()
	require.Len(t, *acks, 1)
	assert.Equal(t, wire.PSN(102), (*acks)[0].PSN)
	assert.Equal(t, latency+lateACK, (*at)[0])
	assert.Zero(t, p.a.count.retransmits)
	assert.Equal(t, p.qa.SQ.Tail, p.qa.SQ.Head)
}

// The specification lets a responder stay silent unless it is asked, and the
// kernel's does.
func TestPeerThatOnlyAnswersWhenAsked(t *testing.T) {
	p := newPair(t, 1, driver.RC, 4096, usualAttr())
	var asked []bool
	p.intercept = func(from *host, h *wire.Header, _ []byte) bool {
		if from == p.a {
			asked = append(asked, h.AckRequest)
		}
		return from == p.a || asked[len(asked)-1]
	}
	for range 2 {
		p.send(p.qa, p.unsignaledWrite())
		p.settle()
		assert.Equal(t, p.qa.SQ.Tail, p.qa.SQ.Head)
	}
	assert.Equal(t, []bool{false, true, true}, asked)
	assert.Zero(t, p.a.count.timeouts)
}

func TestLostUnsignaledRequestFailsInTheEnd(t *testing.T) {
	for retries, tries := range map[uint8]int{0: 1, 2: 4} { // the first of the four asks for nothing
		attr := usualAttr()
		attr.Retries = retries
		p := newPair(t, 1, driver.RC, 4096, attr)
		sent, _ := p.record(p.a, func(*wire.Header, int) bool { return true })
		p.send(p.qa, p.unsignaledWrite())
		p.settle()
		assert.Len(t, *sent, tries)
		assert.Equal(t, []driver.Status{driver.StatusRetryExceeded}, statuses(p.a.cq))
	}
}

func TestLongRequestsInARowShareAnACK(t *testing.T) {
	const long = 3072
	for name, c := range map[string]struct {
		lengths []int
		asks    int
	}{
		"another long one follows": {[]int{long, long, long}, 1},
		"a short one follows":      {[]int{long, 8}, 2},
		"nothing follows":          {[]int{long}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t, 1, driver.RC, long, usualAttr())
			asks, asked := 0, false
			p.intercept = func(from *host, h *wire.Header, _ []byte) bool {
				if from == p.a {
					asked = h.AckRequest
					if asked {
						asks++
					}
				}
				return true
			}
			var wrs []driver.SendWR
			for _, length := range c.lengths {
				wrs = append(wrs, p.write(length))
			}
			p.send(p.qa, wrs...)
			p.run(3 * latency)
			assert.Equal(t, c.asks, asks)
			assert.True(t, asked, "the last packet asks")
			assert.Len(t, statuses(p.a.cq), len(wrs), "none waits for a timer")
		})
	}
}

func TestPeerThatWasSlowOnceIsNotAlwaysAsked(t *testing.T) {
	p := newPair(t, 1, driver.RC, 4096, defaultAttr())
	sent, _ := p.record(p.a, func(h *wire.Header, times int) bool { return h.PSN == 100 && times == 1 })
	for range 4 {
		p.send(p.qa, p.unsignaledWrite())
		p.settle()
	}
	assert.EqualValues(t, 1, p.a.count.probes)
	assert.False(t, (*sent)[len(*sent)-1].AckRequest)
}
