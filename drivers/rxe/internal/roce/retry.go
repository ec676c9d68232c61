package roce

import "github.com/verbena/verbena/verbs/driver"

const rnrRetryForever = 7

// goBack makes the requester send again from the oldest packet that is not
// acknowledged.
func (q *QP) goBack() {
	r := &q.req
	q.sq.next, r.next, r.nextAt, r.askedAt, r.asked = q.sq.head, r.acked, r.ackedAt, r.ackedAt, 0
	q.charge(0)
	q.e.schedule(q)
}

// retry goes back after a loss, or fails if no retry is left.
func (q *QP) retry() bool {
	r := &q.req
	if r.retries >= int(q.attr.Retries) {
		q.e.count.retryExceeded++
		q.failRequest(driver.StatusRetryExceeded, "")
		return false
	}
	r.retries++
	r.threshold = max(r.window/3*2, minWindow)
	r.window, r.recovering, r.stalled = r.threshold, true, 0
	q.goBack()
	return true
}

// sequenceError acts on a NAK, or on a gap in the responses. All that was in
// flight behind a lost packet tells of the same loss, so only the first counts.
func (q *QP) sequenceError() {
	if r := &q.req; !r.recovering && !r.rnrWait && q.sending() && q.retry() {
		r.lossyUntil = r.acked + lossMemory
		q.startAckTimer()
	}
}

func (q *QP) receiverNotReady(code uint8) {
	r := &q.req
	if r.rnrWait {
		return // a duplicate
	}
	q.e.count.rnrReceived++
	if q.attr.RNRRetries != rnrRetryForever && r.rnrRetries >= int(q.attr.RNRRetries) {
		q.e.count.rnrRetryExceeded++
		q.failRequest(driver.StatusRNRRetryExceeded, "")
		return
	}
	// The delay is a minimum. Backing off keeps a long wait from burning a core.
	delay := max(driver.RNRDelay(code), min(r.rnrWaited/4, maxRNRBackoff))
	r.rnrRetries, r.rnrWaited = r.rnrRetries+1, r.rnrWaited+delay
	r.retries, r.stalled, r.rnrWait, r.probing = 0, 0, true, true
	q.goBack()
	q.startTimer(delay)
}

// startAckTimer starts a period at whose end expire looks for progress. An ACK
// only sets a flag, so that the hot path never reads the clock.
func (q *QP) startAckTimer() {
	r := &q.req
	period := maxStall
	if q.mayProbe() {
		period = min(period, firstProbe+r.stalled)
	}
	if q.attr.Timeout != 0 {
		period = min(period, max(driver.ACKTimeout(q.attr.Timeout), MinTimeout)-r.stalled)
	}
	r.progressed = false
	q.startTimer(period)
}

// mayProbe reports whether to send again before the timeout. That uses up no
// retry, and so is only for a QP that is allowed retries and a timeout at all.
func (q *QP) mayProbe() bool {
	return q.req.acked < q.req.lossyUntil && q.attr.Retries > 0 && q.attr.Timeout != 0
}

func (q *QP) expire() {
	r := &q.req
	switch {
	case r.rnrWait:
		r.rnrWait = false
		q.e.schedule(q)
		return
	case r.acked == r.next:
		return // nothing is in flight; the next packet starts the timer
	case r.progressed:
		q.startAckTimer()
		return
	}
	r.stalled += q.period
	switch {
	case r.askedAt <= r.ackedAt && !r.alwaysAsk:
		// The peer owes no ACK, so its silence uses up no retry.
		r.alwaysAsk, r.stalled = true, 0
		q.e.count.probes++
		q.goBack()
	case q.attr.Timeout == 0:
		q.charge(0)
	case r.stalled >= max(driver.ACKTimeout(q.attr.Timeout), MinTimeout):
		q.e.count.timeouts++
		r.probing = q.retry()
	case q.mayProbe():
		q.e.count.probes++
		r.probing = true
		q.goBack()
	default:
		q.charge(0)
		q.startAckTimer()
	}
}
