package roce

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/rxe/internal/link"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

// slowRing is a local link whose receiver looks only when the test says so.
type slowRing struct {
	link.Local
	records []record
}

type record struct {
	header  wire.Header
	payload []byte
	lent    bool
	lender  uint32
}

func (r *slowRing) Send(_ *link.Route, h *wire.Header, payload []byte) {
	r.records = append(r.records, record{header: *h, payload: bytes.Clone(payload)})
}

func (r *slowRing) CanLend(*link.Region) bool { return true }

func (r *slowRing) Lend(h *wire.Header, lender uint32, _ *link.Region, data []byte) {
	r.records = append(r.records, record{*h, data, true, lender})
}

func (r *slowRing) Recall(lender uint32) {
	r.records = slices.DeleteFunc(r.records, func(x record) bool { return x.lent && x.lender == lender })
}

// lendingPair has a ring from b to a. The function delivers what is in it.
func lendingPair(t *testing.T) (*pair, *slowRing, func()) {
	p, ring := newPair(t, 1, driver.RC, link.MinLentRun, usualAttr()), new(slowRing)
	p.b.region.Shared = new(link.Region)
	p.qb.peer.UseLocal(ring, p.b.Budget)
	return p, ring, func() {
		for _, x := range ring.records {
			p.a.Receive(&link.Packet{Header: x.header, Envelope: wire.Envelope{From: p.b.addr}, Payload: x.payload, Local: true})
		}
		p.settle()
	}
}

func (p *pair) readAll(key uint32) driver.SendWR {
	wr := p.write(len(p.b.mem))
	wr.Op, wr.RKey = driver.OpRead, key
	return wr
}

func TestReadNeverSeesWhatWasWrittenAfterItsRightEnded(t *testing.T) {
	for name, revoke := range map[string]func(q *QP) error{
		"the QP is closed": func(q *QP) error {
			q.Destroy()
			return nil
		},
		"the QP is reset": func(q *QP) error {
			return q.Modify(&driver.QPAttr{State: driver.StateReset}, driver.AttrState, Path{})
		},
		"the QP is drained": func(q *QP) error {
			return q.Modify(&driver.QPAttr{State: driver.StateError}, driver.AttrState, Path{})
		},
		"the QP stops allowing reads": func(q *QP) error {
			return q.Modify(&driver.QPAttr{State: driver.StateRTS}, driver.AttrState|driver.AttrAccess, Path{})
		},
	} {
		t.Run(name, func(t *testing.T) {
			p, ring, deliver := lendingPair(t)
			p.send(p.qa, p.readAll(p.b.region.Key()))
			p.run(2 * latency)
			require.True(t, ring.records[0].lent)
			require.NoError(t, revoke(p.qb))
			clear(p.b.mem)
			deliver()
			assert.Equal(t, []driver.Status{driver.StatusRetryExceeded}, statuses(p.a.cq))
			assert.False(t, bytes.Equal(p.b.mem, p.a.mem))
		})
	}

	t.Run("the window is freed", func(t *testing.T) {
		p, _, deliver := lendingPair(t)
		w, before := p.b.AllocWindow(p.b.pd, driver.MWType2), bytes.Clone(p.b.mem)
		require.True(t, p.qb.bind(&bind{w, p.b.region, hostBase, uint64(len(before)), driver.RemoteRead, w.Key()}))
		p.send(p.qa, p.readAll(w.Key()))
		p.run(2 * latency)
		p.b.FreeWindow(w)
		clear(p.b.mem)
		deliver()
		assert.Equal(t, []driver.Status{driver.StatusSuccess}, statuses(p.a.cq))
		assert.True(t, bytes.Equal(before, p.a.mem))
	})
}

func TestLentReadOutlivesTheFaultOfALaterRequest(t *testing.T) {
	p, _, deliver := lendingPair(t)
	p.send(p.qa, p.readAll(p.b.region.Key()), p.readAll(p.b.region.Key()+1))
	p.run(2 * latency)
	deliver()
	assert.Equal(t, []driver.Status{driver.StatusSuccess, driver.StatusRemoteAccess}, statuses(p.a.cq))
	assert.True(t, bytes.Equal(p.b.mem, p.a.mem))
}
