package roce

import "github.com/verbena/verbena/verbs/driver"

// goBack makes the requester send again from the oldest packet that is not
// acknowledged.
func (q *QP) goBack() {
	s, r := &q.SQ, &q.req
	s.Next = s.Head
	r.next = s.Acked
	r.nextAt = r.ackedAt
	r.askedAt = r.ackedAt
	r.asked = 0
	q.charge(0)
	q.e.schedule(q)
}

// retry goes back after a loss, or fails if no retry is left.
func (q *QP) retry() bool {
	r := &q.req
	if r.retries >= int(q.Attr.Retries) {
		q.FailRequest(driver.StatusRetryExceeded, r.retries, "")
		return false
	}
	r.retries++
	r.threshold = max(r.window/3*2, minWindow)
	r.window = r.threshold
	r.recovering = true
	r.stalled = 0
	q.goBack()
	return true
}

// sequenceError acts on a NAK, or on a gap in the responses. All that was in
// flight behind a lost packet tells of the same loss, so only the first counts.
func (q *QP) sequenceError() {
	if r := &q.req; !r.recovering && !r.rnrWait && q.retry() {
		r.lossyUntil = q.SQ.Acked + lossMemory
		q.startAckTimer()
	}
}

func (q *QP) receiverNotReady(code uint8) {
	r := &q.req
	if r.rnrWait {
		return // a duplicate
	}
	q.Group.Count.RNRReceived++
	delay, ok := r.rnr.Next(code, q.Attr.RNRRetries)
	if !ok {
		q.FailRequest(driver.StatusRNRRetryExceeded, r.rnr.Retries, "")
		return
	}
	r.retries = 0
	r.stalled = 0
	r.rnrWait = true
	r.probing = true
	q.goBack()
	q.e.Timers.Start(&q.timer, delay)
}

// startAckTimer starts a period at whose end expire looks for progress. An ACK
// only sets a flag, so that the hot path never reads the clock.
func (q *QP) startAckTimer() {
	r := &q.req
	q.period = maxStall
	if q.mayProbe() && q.isLossy() {
		q.period = min(q.period, firstProbe+r.stalled)
	}
	if timeout := q.Timeout(); timeout != 0 {
		q.period = min(q.period, timeout-r.stalled)
	}
	r.progressed = false
	q.e.Timers.Start(&q.timer, q.period)
}

// mayProbe reports whether to send again before the timeout. That uses up no
// retry, and so is only for a QP that is allowed retries and a timeout at all.
func (q *QP) mayProbe() bool {
	return (q.isLossy() || q.Timeout() >= longTimeout) && q.Attr.Retries > 0 && q.Attr.Timeout != 0
}

func (q *QP) isLossy() bool { return q.SQ.Acked < q.req.lossyUntil }

func (q *QP) expire() {
	r := &q.req
	switch {
	case r.rnrWait:
		r.rnrWait = false
		q.e.schedule(q)
		return
	case q.SQ.Acked >= r.next:
		return // nothing is in flight; the next packet starts the timer
	case r.progressed:
		q.startAckTimer()
		return
	}
	r.stalled += q.period
	q.noteSilence()
	switch {
	case r.askedAt <= r.ackedAt && !r.alwaysAsk:
		// The peer owes no ACK, so its silence uses up no retry.
		r.alwaysAsk = true
		r.stalled = 0
		q.e.count.probes++
		q.goBack()
	case q.Attr.Timeout == 0:
		q.charge(0)
	case r.stalled >= q.Timeout():
		q.timeOut()
	case q.mayProbe():
		q.e.count.probes++
		r.probing = true
		q.goBack()
	default:
		q.charge(0)
		q.startAckTimer()
	}
}

func (q *QP) timeOut() {
	q.e.count.timeouts++
	if q.retry() {
		q.req.probing = true
	}
}
