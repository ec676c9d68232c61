package loopback

import (
	"time"

	"github.com/verbena/verbena/verbs/driver"
)

const retryInterval = 500 * time.Microsecond

func (d *device) retryAll() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, qp := range d.qps {
		qp.work()
	}
}

// work is the requester. It carries out sends in order, until one has to wait.
func (qp *queuePair) work() {
	for qp.attr.State == driver.StateRTS && qp.sends.used > 0 {
		wr := qp.sends.oldest()
		status, length := qp.attempt(wr)
		if qp.mayRetry(status) {
			qp.device.retry.Reset(retryInterval)
			return
		}
		qp.waitingSince = time.Time{}
		if status != driver.StatusSuccess || wr.Flags&driver.FlagSignaled != 0 {
			qp.sendCQ.add(driver.WC{ID: wr.ID, Status: status, Op: wr.Op.Completion(), Len: uint32(length), QPN: qp.num}, false)
		}
		if qp.sends.pop(); status != driver.StatusSuccess {
			qp.attr.State = driver.StateError
		}
	}
	if qp.attr.State == driver.StateError {
		qp.fail()
	}
}

// mayRetry reports whether the peer is only not ready yet, and has time left.
func (qp *queuePair) mayRetry(status driver.Status) bool {
	var patience time.Duration
	switch a := &qp.attr; {
	case status == driver.StatusRetryExceeded && a.Timeout == 0, status == driver.StatusRNRRetryExceeded && a.RNRRetries == 7:
		return true
	case status == driver.StatusRetryExceeded:
		patience = time.Duration(a.Retries+1) * driver.ACKTimeout(a.Timeout)
	case status == driver.StatusRNRRetryExceeded:
		patience = time.Duration(a.RNRRetries) * driver.RNRDelay(qp.peer().attr.RNRTimer)
	default:
		return false
	}
	if qp.waitingSince.IsZero() {
		qp.waitingSince = time.Now()
	}
	return time.Since(qp.waitingSince) < patience
}

// peer returns the QP that would answer this one, or nil.
func (qp *queuePair) peer() *queuePair {
	p := qp.device.qps[qp.attr.RemoteQPN]
	if p == nil || qp.attr.Path.GID != gid || p.attr.State != driver.StateRTR && p.attr.State != driver.StateRTS {
		return nil
	}
	return p
}

func (qp *queuePair) attempt(wr *request) (driver.Status, int) {
	var access driver.Access
	if wr.Op == driver.OpRead {
		access = driver.LocalWrite
	}
	local, length, ok := qp.device.resolve(qp.pd, wr.SGL, access)
	if wr.Flags&driver.FlagInline != 0 {
		local[0], length = wr.Inline, len(wr.Inline)
	}
	switch peer := qp.peer(); {
	case !ok:
		return driver.StatusLocalProtection, 0
	case length > maxMessage:
		return driver.StatusLocalLength, 0
	case peer == nil:
		return driver.StatusRetryExceeded, 0
	default:
		status := peer.respond(wr, local, length)
		if peer != qp && peer.attr.State == driver.StateError {
			peer.fail()
		}
		return status, length
	}
}

// respond is the responder. It returns the status that the requester sees.
func (qp *queuePair) respond(wr *request, theirs memory, length int) driver.Status {
	if qp.attr.State == driver.StateRTR && !qp.established {
		qp.established = true
		qp.pd.hca.raise(driver.EventEstablished, qp.cookie)
	}
	wc := driver.WC{Op: driver.WCRecv, Len: uint32(length)}
	switch {
	case wr.Op == driver.OpWrite, wr.Op == driver.OpRead:
		return qp.access(wr, theirs, length)
	case qp.recvs.used == 0:
		return driver.StatusRNRRetryExceeded
	case wr.Op == driver.OpWriteImm:
		if status := qp.access(wr, theirs, length); status != driver.StatusSuccess {
			return status
		}
		wc.Op = driver.WCRecvWriteImm
	default:
		ours, room, ok := qp.device.resolve(qp.pd, qp.recvs.oldest().SGL, driver.LocalWrite)
		if !ok {
			return qp.refuseSend(driver.StatusLocalProtection, driver.StatusRemoteOperation)
		} else if room < length {
			return qp.refuseSend(driver.StatusLocalLength, driver.StatusRemoteInvalidRequest)
		}
		move(ours, theirs)
	}
	if wr.Op != driver.OpSend {
		wc.Flags, wc.Imm = driver.WCWithImm, wr.Imm
	}
	qp.completeRecv(wc, wr.Flags&driver.FlagSolicited != 0)
	return driver.StatusSuccess
}

// access carries out a write or a read, if the QP and the key both allow it.
func (qp *queuePair) access(wr *request, theirs memory, length int) driver.Status {
	right := driver.RemoteWrite
	if wr.Op == driver.OpRead {
		right = driver.RemoteRead
	}
	ours, _, ok := qp.device.resolve(qp.pd, []driver.SGE{{Addr: wr.RemoteAddr, Length: uint32(length), LKey: wr.RKey}}, right)
	switch {
	case qp.attr.Access&right == 0, wr.Op == driver.OpRead && qp.attr.ResponderResources == 0:
		return qp.refuse(driver.EventQPInvalidRequest, driver.StatusRemoteInvalidRequest)
	case !ok:
		return qp.refuse(driver.EventQPAccessError, driver.StatusRemoteAccess)
	case wr.Op == driver.OpRead:
		move(theirs, ours)
	default:
		move(ours, theirs)
	}
	return driver.StatusSuccess
}

func (qp *queuePair) refuse(event driver.EventType, theirs driver.Status) driver.Status {
	qp.attr.State = driver.StateError
	qp.pd.hca.raise(event, qp.cookie)
	return theirs
}

func (qp *queuePair) refuseSend(ours, theirs driver.Status) driver.Status {
	qp.attr.State = driver.StateError
	qp.completeRecv(driver.WC{Op: driver.WCRecv, Status: ours}, false)
	return theirs
}

func (qp *queuePair) completeRecv(wc driver.WC, solicited bool) {
	wc.ID, wc.QPN = qp.recvs.oldest().ID, qp.num
	qp.recvs.pop()
	qp.recvCQ.add(wc, solicited)
}

// fail flushes both queues of a QP in state ERR.
func (qp *queuePair) fail() {
	for ; qp.sends.used > 0; qp.sends.pop() {
		qp.sendCQ.add(driver.WC{ID: qp.sends.oldest().ID, Status: driver.StatusFlushed, QPN: qp.num}, false)
	}
	for qp.recvs.used > 0 {
		qp.completeRecv(driver.WC{Op: driver.WCRecv, Status: driver.StatusFlushed}, false)
	}
}
