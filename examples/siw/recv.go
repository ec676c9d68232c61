package siw

import (
	"github.com/verbena/verbena/drivers/uverbs"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/verbs/driver"
)

// recvQueue is the receive queue of a QP, or an SRQ. It has no doorbell: the
// kernel looks at it when a message arrives.
type recvQueue struct{ ring[recvEntry] }

func (q *recvQueue) post(c *uverbs.Context, wrs []driver.RecvWR) (int, error) {
	if c.Gone() {
		return 0, iface.ErrRemoved
	}
	for i := range wrs {
		rqe := q.slot(q.next)
		if rqe.pending() {
			return i, driver.ErrQueueFull
		}
		rqe.id = wrs[i].ID
		rqe.publish(requestControl{flags: flagValid, numSGE: putSGL(&rqe.sges, wrs[i].SGL)})
		q.next++
	}
	return len(wrs), nil
}

// putSGL copies a request's SGEs into its slot, and returns their number. It leaves
// out the empty ones, on which the kernel's siw_tx_hdt follows a null pointer.
func putSGL(into *[maxSGE]sge, sgl []driver.SGE) (n uint8) {
	into[0] = sge{} // the kernel looks at the first even if there is none
	for _, s := range sgl {
		if s.Length > 0 {
			into[n] = sge{addr: s.Addr, length: s.Length, lkey: s.LKey}
			n++
		}
	}
	return n
}

// postRecv makes no system call, unless something has failed since the last one.
func (q *queuePair) postRecv(wrs []driver.RecvWR) (int, error) {
	n, err := q.recv.post(q.qp.Context, wrs)
	if faults := q.hca.faults.Load(); faults != q.healthyAt {
		q.healthyAt = faults
		q.working()
	}
	if q.failed.Load() {
		q.flushReceives()
	}
	return n, err
}

func createSRQ(srq *uverbs.SRQ) error {
	var resp createSRQResp
	if err := srq.Create(uverbs.UData{Out: uverbs.Bytes(&resp)}); err != nil {
		return err
	}
	q := new(recvQueue)
	srq.Depth = int(resp.depth)
	srq.PostRecv = func(wrs []driver.RecvWR) (int, error) { return q.post(srq.Context, wrs) }
	srq.Release = func() { srq.Context.Unmap(q.mem) }
	return q.open(srq.Context, resp.key, resp.depth, 0)
}
