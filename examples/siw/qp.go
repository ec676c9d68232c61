package siw

import (
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"

	"github.com/verbena/verbena/drivers/uverbs"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/verbs/driver"
)

type queuePair struct {
	hca      *hca
	qp       *uverbs.QP
	send     ring[sendEntry]
	recv     recvQueue
	doorbell *uverbs.Call

	failed    atomic.Bool // the kernel is known to have left both rings for good
	healthyAt uint32      // hca.faults when postRecv last found the QP working
}

func (h *hca) createQP(qp *uverbs.QP) error {
	size := &qp.Config.Cap
	size.SendDepth = max(size.SendDepth, 1)
	if qp.SRQ == nil {
		size.RecvDepth = max(size.RecvDepth, 1)
	}
	var resp createQPResp
	if err := qp.Create(uverbs.UData{Out: uverbs.Bytes(&resp)}); err != nil {
		return err
	}
	c := qp.Context
	q := &queuePair{hca: h, qp: qp, doorbell: qp.Doorbell(), healthyAt: h.faults.Load()}
	qp.Release = func() {
		c.Unmap(q.send.mem)
		c.Unmap(q.recv.mem)
	}
	qp.Change = q.change
	qp.PostSend = q.postSend
	qp.Cap = driver.QPCap{SendDepth: int(resp.sendDepth), SendSGE: maxSGE, Inline: maxInline}
	if qp.SRQ == nil {
		qp.PostRecv = q.postRecv
		qp.Cap.RecvDepth, qp.Cap.RecvSGE = int(resp.recvDepth), maxSGE
		if err := q.recv.open(c, resp.recvKey, resp.recvDepth, 0); err != nil {
			return err
		}
	}
	return q.send.open(c, resp.sendKey, resp.sendDepth, 0)
}

// Posting does not allocate, even to refuse.
var errReadSGEs = fmt.Errorf("%w: a read has at most one SGE on iWARP", driver.ErrInvalid)

func (q *queuePair) postSend(wrs []driver.SendWR) (n int, err error) {
	if q.qp.Context.Gone() {
		return 0, iface.ErrRemoved
	}
	previous := q.send.slot(q.send.next - 1)
	for n < len(wrs) {
		err = q.put(&wrs[n])
		if err != nil {
			break
		}
		n++
	}
	// If the kernel has yet to take the request before these, it will go on to them.
	if n > 0 && (n >= len(q.send.slots) || !previous.pending()) {
		q.ringDoorbell()
	}
	if q.failed.Load() {
		q.flushSends()
	}
	return n, err
}

func (q *queuePair) put(wr *driver.SendWR) error {
	sqe := q.send.slot(q.send.next)
	switch {
	case sqe.pending():
		return driver.ErrQueueFull
	case wr.Op == driver.OpRead && len(wr.SGL) > 1:
		return errReadSGEs // the kernel would ignore the others
	}
	sqe.id = wr.ID
	sqe.remoteAddr, sqe.arg = wr.RemoteAddr, wr.RKey
	control := sendControl(wr)
	control.numSGE = putSGL(&sqe.sges, wr.SGL)
	if wr.Flags&driver.FlagInline != 0 {
		sqe.sges[0].length = uint32(copy(uverbs.Bytes((*[maxSGE - 1]sge)(sqe.sges[1:])), wr.Inline))
	}
	sqe.publish(control)
	q.send.next++
	return nil
}

func sendControl(wr *driver.SendWR) requestControl {
	control := requestControl{flags: flagValid, opcode: opSend}
	switch wr.Op {
	case driver.OpWrite:
		control.opcode = opWrite
	case driver.OpRead:
		control.opcode = opRead
	}
	if wr.Flags&driver.FlagInline != 0 {
		control.flags |= flagInline
	}
	if wr.Flags&driver.FlagSignaled != 0 {
		control.flags |= flagSignaled
	}
	if wr.Flags&driver.FlagSolicited != 0 {
		control.flags |= flagSolicited
	}
	// Without a fence, a send or a write would complete ahead of an earlier read. On
	// a read the kernel refuses one, and none is needed: reads are answered in order.
	if wr.Op != driver.OpRead {
		control.flags |= flagFence
	}
	return control
}

// ringDoorbell has the kernel send. The kernel says nothing if the QP has failed,
// so a request that it has not taken is a reason to ask.
func (q *queuePair) ringDoorbell() {
	for !q.failed.Load() {
		err := q.doorbell.Run()
		if !q.send.slot(q.send.next - 1).pending() {
			return
		}
		// While the QP is being modified, the kernel does not hear the doorbell.
		if !q.working() || !errors.Is(err, syscall.ENOTCONN) {
			return
		}
	}
}
