package roce

import (
	"cmp"
	"errors"
	"time"

	"github.com/verbena/verbena/drivers/rxe/internal/link"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

// QPConfig describes a QP. An XRC send QP has no RecvCQ, and an XRC receive QP
// has only a Domain.
type QPConfig struct {
	Transport      driver.Transport
	Service        wire.Service
	PD             *PD
	SendCQ, RecvCQ *CQ
	SRQ            *SRQ
	Domain         *Domain
	Cap            driver.QPCap
}

// QP is a queue pair.
type QP struct {
	// Raise is called for an event.
	Raise func(driver.EventType)

	e        *Engine
	num      uint32
	service  wire.Service
	reliable bool
	state    driver.QPState
	mtuShift uint8 // the path MTU is 1<<mtuShift
	route    link.Route
	peer     *Peer

	pd             *PD
	sendCQ, recvCQ *CQ
	srq            *SRQ
	domain         *Domain
	sq             sendQueue
	rq             recvQueue
	req            requester
	resp           responder

	isReady, isDeferred, isLate bool  // it is in the engine's list of that name
	waitsFor, admittedBy        *Peer // it is in the line for this budget, or has just left it
	doomed                      bool  // it has overrun a CQ
	timerSlot                   int
	period, deadline            time.Duration

	transport driver.Transport
	attr      driver.QPAttr
	failure   driver.Failure
}

// NewQP returns a QP in state RESET.
func (e *Engine) NewQP(config QPConfig) (*QP, error) {
	sizes := config.Cap
	if config.SendCQ == nil {
		sizes.SendDepth, sizes.SendSGE, sizes.Inline = 0, 0, 0
	}
	if config.RecvCQ == nil || config.SRQ != nil {
		sizes.RecvDepth, sizes.RecvSGE = 0, 0
	}
	err := errors.Join(
		checkRange("send queue depth", sizes.SendDepth, 0, MaxQPDepth), checkRange("receive queue depth", sizes.RecvDepth, 0, MaxQPDepth),
		checkRange("number of send SGEs", sizes.SendSGE, 0, MaxSGE), checkRange("number of receive SGEs", sizes.RecvSGE, 0, MaxSGE),
		checkRange("inline size", sizes.Inline, 0, MaxInline))
	if err != nil {
		return nil, err
	}
	q := &QP{
		e: e, transport: config.Transport, service: config.Service, reliable: config.Transport.Like == driver.RC,
		pd: config.PD, sendCQ: config.SendCQ, recvCQ: config.RecvCQ, srq: config.SRQ, domain: config.Domain,
		sq: newSendQueue(sizes), rq: newRecvQueue(sizes.RecvDepth, sizes.RecvSGE), attr: driver.QPAttr{Cap: sizes},
	}
	q.num = e.qps.add(e.Random, q)
	return q, nil
}

// Destroy frees the QP.
func (q *QP) Destroy() {
	q.reset()
	q.e.qps.remove(q.num)
}

// Num returns the QP number.
func (q *QP) Num() uint32 { return q.num }

// Reliable reports whether the QP is RC or XRC.
func (q *QP) Reliable() bool { return q.reliable }

// Failure tells why the QP failed.
func (q *QP) Failure() driver.Failure { return q.failure }

// Query returns the attributes, with the PSNs that are next.
func (q *QP) Query() driver.QPAttr {
	attr := q.attr
	attr.State, attr.CurrentState = q.state, q.state
	attr.SendPSN, attr.RecvPSN = uint32(psnOf(q.req.assigned)), uint32(q.resp.expected)
	attr.Draining = q.state == driver.StateSQD && q.sq.head != q.sq.begun
	return attr
}

func (q *QP) receiving() bool { return q.state >= driver.StateRTR && q.state != driver.StateError }

func (q *QP) sending() bool { return q.state == driver.StateRTS || q.state == driver.StateSQD }

// link returns what carries the QP's packets, and the same if it is local.
func (q *QP) link() (link.Link, link.Local) {
	if q.reliable {
		return q.peer.link, q.peer.local
	}
	return q.e.Network, nil
}

// packets returns how many PSNs a payload takes.
func (q *QP) packets(length uint32) uint32 { return (max(length, 1)-1)>>q.mtuShift + 1 }

// PostRecv is driver.QP.PostRecv.
func (q *QP) PostRecv(wrs []driver.RecvWR) (int, error) {
	if q.state == driver.StateReset {
		return 0, driver.ErrInvalid
	}
	n, err := q.rq.post(wrs)
	if q.state == driver.StateError {
		q.flushReceives()
	}
	return n, err
}

// run is the QP's turn to send. Responses go first, since the peer waits for
// them; the ACK goes last, since a short packet can only end a batch.
func (q *QP) run() {
	if q.doomed {
		q.doomed = false
		q.fail(driver.Failure{Status: driver.StatusFatal, Detail: "its CQ was overrun"})
		q.Raise(driver.EventQPFatal)
	}
	if len(q.resp.replies) > 0 {
		q.sendReplies()
	}
	if q.sending() {
		q.sendRequests()
	}
	if p := q.admittedBy; p != nil {
		q.admittedBy = nil
		q.e.admitWaiting(p)
	}
	if q.resp.owed && !q.isDeferred {
		q.sendAcknowledgement()
	}
}

// fail moves the QP to state ERR because of a fault.
func (q *QP) fail(f driver.Failure) {
	q.failure = cmp.Or(q.failure, f)
	q.enterError()
}

func (q *QP) enterError() {
	if q.state == driver.StateError {
		return
	}
	q.stop()
	q.state = driver.StateError
	q.flushSends()
	q.flushReceives()
	if q.srq != nil {
		q.Raise(driver.EventLastWQE)
	}
}

// stop ends the QP's traffic. What it has received is still acknowledged: the
// application may have seen it.
func (q *QP) stop() {
	q.resp.replies, q.doomed, q.waitsFor = q.resp.replies[:0], false, nil
	q.resp.owed = q.resp.owed || q.resp.offered
	q.sendAcknowledgement()
	q.stopTimer()
	if q.peer != nil {
		q.charge(0)
		if _, local := q.link(); local != nil {
			local.Recall(q.num)
		}
	}
}

func (q *QP) reset() {
	q.stop()
	q.recallReplies()
	for _, cq := range []*CQ{q.sendCQ, q.recvCQ} {
		if cq != nil {
			cq.purge(q.num)
		}
	}
	q.sq.head, q.sq.next, q.sq.begun, q.rq.head = q.sq.tail, q.sq.tail, q.sq.tail, q.rq.tail
	q.state, q.peer, q.route = driver.StateReset, nil, link.Route{}
	q.req, q.resp, q.failure, q.attr = requester{}, responder{}, driver.Failure{}, driver.QPAttr{Cap: q.attr.Cap}
}
