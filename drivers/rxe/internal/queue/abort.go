package queue

import "github.com/verbena/verbena/verbs/driver"

// Abort fails a reliable QP whose peer is out of reach, after so many retries. If it has
// no request to complete with the error, it raises an event.
func (q *QP) Abort(retries int, detail string) {
	if q.SQ.Head != q.SQ.Tail {
		q.FailRequest(driver.StatusRetryExceeded, retries, detail)
		return
	}
	q.Group.Count.retryExceeded++
	q.fail(driver.Failure{Status: driver.StatusRetryExceeded, PSN: uint32(PSNOf(q.SQ.Acked)), Retries: retries, Detail: detail})
	q.Raise(driver.EventQPFatal)
}
