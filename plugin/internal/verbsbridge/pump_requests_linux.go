package verbsbridge

import (
	"errors"
	"fmt"
	"log/slog"
	"math"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/plugin/bridge"
	"github.com/verbena/verbena/verbs/driver"
)

// maxBatch is how many requests share one call of the driver.
const maxBatch = 64

// queuePair is a QP, or an SRQ, as the pump posts to it.
type queuePair struct {
	driver.QP
	datagram       bool
	sendCQ, recvCQ *watchedCQ
	// sharing is set on a QP that takes receives from an SRQ, and isSRQ on one.
	sharing, isSRQ bool
}

// batch is consecutive requests for one queue.
type batch struct {
	kind   uint8
	target handle
	queue  *queuePair

	sends []driver.SendWR
	recvs []driver.RecvWR
	sges  []driver.SGE
	binds [maxBatch]driver.Bind
}

// drain carries out about limit bytes of records, and reports whether there were
// any. The caller holds mu.
func (p *pump) drain(limit int) (worked bool) {
	for limit > 0 && !p.stopped {
		record, err := p.ring.Next()
		if record != nil {
			err = p.carryOut(record)
		}
		if err != nil {
			p.stop(fmt.Errorf("the host's requests: %w", err))
		}
		if record == nil {
			break
		}
		worked, limit = true, limit-len(record)
	}
	if worked {
		p.flush()
		p.batch.queue = nil // it may be destroyed before the next round
		p.ring.Release()    // only now: inline data is posted from the ring
	}
	return worked
}

func (p *pump) carryOut(record []byte) error {
	if len(record) < headLen {
		return fmt.Errorf("%w: a record of %d bytes", bridge.ErrRing, len(record))
	}
	h, b := getHead(record), &p.batch
	if !p.format.hasHead(&h) {
		return fmt.Errorf("%w: the agreed version has no record of kind %d with opcode %d and flags %#x", bridge.ErrRing, h.kind, h.op, uint16(h.flags))
	}
	if h.kind != b.kind || h.target != b.target || b.queue == nil || len(b.sends)+len(b.recvs) == maxBatch {
		p.flush()
		b.kind, b.target, b.queue = h.kind, h.target, p.queues[h.target]
	}
	switch q := b.queue; {
	case h.kind == recordSend && q != nil && q.Cap.SendDepth > 0 && len(record) >= fixedLen(h.op):
		return p.addSend(&h, record)
	case h.kind == recordRecv && q != nil && q.Cap.RecvDepth > 0 && isSGL(record[headLen:], q.Cap.RecvSGE):
		b.recvs = append(b.recvs, driver.RecvWR{ID: h.ticket, SGL: b.keep(record[headLen:])})
	case h.kind == recordWatch && fits(record, headLen) && p.cqs[h.target] != nil:
		p.watch(p.cqs[h.target])
	case h.kind == recordArm && fits(record, headLen) && p.cqs[h.target] != nil:
		p.arm(p.cqs[h.target], h.flags&driver.FlagSolicited != 0)
	case h.kind == recordProgress && fits(record, headLen):
		hca, err := p.objects.Get(kindContext, h.target)
		if err == nil {
			p.table.Progress(hca)
		}
		return err
	default:
		return fmt.Errorf("%w: a record of kind %d and %d bytes for handle %d", bridge.ErrRing, h.kind, len(record), h.target)
	}
	return nil
}

// keep decodes a list of SGEs into the batch.
func (b *batch) keep(encoded []byte) []driver.SGE {
	start := len(b.sges)
	b.sges = appendSGL(b.sges, encoded)
	return b.sges[start:]
}

func (p *pump) addSend(h *head, record []byte) (err error) {
	b, q := &p.batch, p.batch.queue
	wr := driver.SendWR{ID: h.ticket, Op: h.op, Flags: h.flags}
	if ah := getSend(record, &wr, q.datagram); q.datagram && (h.op == driver.OpSend || h.op == driver.OpSendImm) {
		if wr.AH, err = p.objects.Get(kindAH, ah); err != nil {
			return err
		}
	}
	switch payload, binds, inline := record[fixedLen(h.op):], h.op == driver.OpBindMW, h.flags&driver.FlagInline != 0; {
	case binds && fits(payload, bindLen):
		wr.Bind = &b.binds[len(b.sends)]
		mw, mr := getBind(payload, wr.Bind)
		if wr.Bind.MW, err = p.objects.Get(kindMW, mw); err == nil && mr != 0 {
			wr.Bind.MR, err = p.objects.Get(kindMR, mr)
		}
	case !binds && inline && len(payload) <= q.Cap.Inline:
		wr.Inline = payload
	case !binds && !inline && isSGL(payload, q.Cap.SendSGE):
		wr.SGL = b.keep(payload)
	default:
		err = fmt.Errorf("%w: %v with %d bytes of payload", bridge.ErrRing, h.op, len(payload))
	}
	if err == nil {
		b.sends = append(b.sends, wr)
	}
	return err
}

// flush posts the batch.
func (p *pump) flush() {
	b := &p.batch
	for wrs := b.sends; len(wrs) > 0 && !p.stopped; {
		n, err := b.queue.PostSend(wrs)
		if err == nil {
			break
		}
		p.refuseSend(b.queue, &wrs[n], err)
		wrs = wrs[n+1:]
	}
	for wrs := b.recvs; len(wrs) > 0 && !p.stopped; {
		n, err := b.queue.PostRecv(wrs)
		if err == nil {
			break
		}
		p.abandon(b.queue, b.queue.recvCQ, driver.WC{ID: wrs[n].ID, Op: driver.WCRecv, Status: driver.StatusLocalQPOperation}, err)
		wrs = wrs[n+1:]
	}
	b.sends, b.recvs, b.sges = b.sends[:0], b.recvs[:0], b.sges[:0]
}

// refuseSend makes a failed completion of a request that the driver refused after
// the host had accepted it. In its place goes a send from an address that no
// region can have, which fails in its turn and stops the QP as a fault does.
func (p *pump) refuseSend(q *queuePair, wr *driver.SendWR, cause error) {
	status := driver.StatusLocalQPOperation
	if wr.Op == driver.OpBindMW {
		status = driver.StatusWindowBind
	} else if q.datagram {
		status = driver.StatusLocalLength // all else about a datagram was checked
	}
	if q.Cap.SendSGE > 0 && !errors.Is(cause, iface.ErrRemoved) {
		_, err := q.PostSend([]driver.SendWR{{
			ID: wr.ID, Op: driver.OpSend, Flags: driver.FlagSignaled, SGL: []driver.SGE{{Addr: math.MaxUint64 - 1, Length: 1}},
			AH: wr.AH, RemoteQPN: wr.RemoteQPN, QKey: wr.QKey, RemoteSRQ: wr.RemoteSRQ,
		}})
		if err == nil {
			slog.Warn("the driver refused a request", "qp", q.Num, "op", wr.Op.String(), "error", cause)
			p.refused[wr.ID] = status
			return
		}
	}
	p.abandon(q, q.sendCQ, driver.WC{ID: wr.ID, Op: wr.Op.Completion(), Status: status}, cause)
}

// abandon fails a request that cannot be posted at all, and its QP. An SRQ has no
// CQ to tell it by, and losing a receive in silence is worse than losing the device.
func (p *pump) abandon(q *queuePair, cq *watchedCQ, wc driver.WC, cause error) {
	if errors.Is(cause, iface.ErrRemoved) || q.isSRQ || cq == nil {
		p.stop(fmt.Errorf("the driver refused a request: %w", cause))
		return
	}
	err := p.table.ModifyQP(q.Handle, driver.QPAttr{State: driver.StateError}, driver.AttrState)
	slog.Warn("the driver refused a request", "qp", q.Num, "op", wc.Op.String(), "error", errors.Join(cause, err))
	p.collect(cq)
	wc.QPN = q.Num
	cq.held = append(cq.held, wc)
	p.watch(cq)
	p.running.Go(func() { _ = p.bell.Tell(cq.handle) }) // the driver does not know of this completion
}
