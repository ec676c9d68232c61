package lane

import (
	"cmp"
	"fmt"
	"time"

	"github.com/verbena/verbena/drivers/rxe/internal/roce"
	"github.com/verbena/verbena/drivers/rxe/internal/timer"
	"github.com/verbena/verbena/verbs/driver"
)

// An adapter answers for a process that is paused or busy, and this device cannot. So
// silence proves little. A QP that meets it seeks evidence, which evidence.go judges.

const (
	// A silent peer is asked about after firstCheck, and then at twice the interval, up
	// to lastCheck.
	firstCheck = 250 * time.Millisecond
	lastCheck  = time.Second
	// A connection to this host that has no link to tell of the peer's death is probed
	// after localKeepAlive, or after localShare for each connection of the lane.
	localKeepAlive = 250 * time.Millisecond
	localShare     = time.Millisecond
	// defaultTimeout or more is the ACK timeout of default options, which outlasts a
	// slow peer. A caller who has set a shorter one gets exactly that.
	defaultTimeout = 4 * time.Second
)

// liveness is the state of a QP's watch on its peer.
type liveness struct {
	timer       timer.Timer
	connectedAt time.Duration
	keepAlive   time.Duration
	failed      func() // set while the QP is a connection's

	period  time.Duration // of the timer while the peer is suspected, and otherwise 0
	probed  bool          // a keepalive has no answer yet
	silence time.Duration // since the first such
	verdict verdict
}

// Watch makes the QP with a number that of a connection, until it leaves state RTS. It
// probes a peer that has been silent for keepAlive, unless that is 0. If it fails,
// another goroutine calls failed.
func (l *Lane) Watch(qpn uint32, keepAlive time.Duration, failed func()) {
	l.lock()
	defer l.unlock()
	switch q := l.qps[qpn]; {
	case q == nil || q.life.failed != nil:
	case q.hasFailed():
		l.spawn(failed)
	case q.queues.Sending() && q.queues.Reliable:
		l.watched++
		q.life.failed = failed
		q.life.keepAlive = keepAlive
		q.rest()
	}
}

func (q *QP) hasFailed() bool {
	return q.queues.State == driver.StateError && q.queues.Failure() != driver.Failure{}
}

func (q *QP) endWatch() {
	life := &q.life
	if life.failed != nil {
		q.Lane.watched--
		if q.hasFailed() {
			q.Lane.spawn(life.failed)
		}
	}
	q.Lane.timers.Stop(&life.timer)
	*life = liveness{timer: life.timer}
}

// rest starts the wait for the next keepalive, unless the timer has other work.
func (q *QP) rest() {
	l, life := q.Lane, &q.life
	if life.keepAlive <= 0 || life.period != 0 || life.verdict.isSet() {
		return
	}
	period := life.keepAlive
	if peer := q.packets.Route().To.Addr(); !q.rings.IsLinked() && (peer.IsLoopback() || peer == l.addr.Addr()) {
		period = min(period, max(localKeepAlive, time.Duration(l.watched)*localShare))
	}
	// Deadlines fall on a grid, so that many connections wake the lane together.
	grid := max(period/16, 1)
	l.timers.Start(&life.timer, period+grid-(l.timers.Clock()+period)%grid)
}

// acquit ends the suspicion of a peer.
func (q *QP) acquit() {
	life := &q.life
	life.period = 0
	life.probed = false
	life.silence = 0
	life.verdict = verdict{}
	q.rest()
}

// silent is roce.Config.Silent.
func (l *Lane) silent(packets *roce.QP) {
	if q := l.qps[packets.Num]; q.takesEvidence() && q.life.period == 0 && !q.life.verdict.isSet() {
		q.packets.Heard()
		q.recheck()
	}
}

// recheck starts the next period of a peer that is suspected.
func (q *QP) recheck() {
	life := &q.life
	life.period = min(max(2*life.period, firstCheck), lastCheck, cmp.Or(q.queues.Timeout(), lastCheck))
	q.Lane.timers.Start(&life.timer, life.period)
}

// probe sends a keepalive now, unless the QP's own requests will tell.
func (q *QP) probe() {
	if !q.queues.SQ.InFlight() {
		q.packets.SendKeepAlive()
		q.Lane.keepAlives++
		q.life.probed = true
	}
	q.recheck()
}

// checkPeer is the QP's timer.
func (q *QP) checkPeer() {
	life := &q.life
	switch {
	case life.verdict.isSet():
		q.applyVerdict()
	case q.packets.Heard() || q.rings.IsOpen() || q.rings.IsLinked() && !q.isWaiting():
		q.acquit()
	case life.period == 0:
		q.probe()
	case q.queues.SQ.InFlight(): // the ACK timeout decides
		life.probed = false
		life.silence = 0
		q.packets.Inquire()
		q.recheck()
	case !life.probed: // what was in flight has ended on the other path
		q.acquit()
	case life.keepAlive <= 0: // it was probed only for another QP's evidence, and silence is none
		if life.period == lastCheck || life.period == q.queues.Timeout() {
			q.acquit()
			return
		}
		q.packets.Inquire()
		q.probe()
	default:
		life.silence += life.period
		retries, timeout := int(q.queues.Attr.Retries), q.queues.Timeout()
		// A short ACK timeout is meant for requests, and does not make an idle connection frail.
		if timeout != 0 && life.silence >= max(time.Duration(retries+1)*timeout, 2*life.keepAlive) {
			q.queues.Abort(retries, fmt.Sprintf("the peer has answered no keepalive for %v", life.silence.Round(time.Millisecond)))
			return
		}
		q.packets.Inquire()
		q.probe()
	}
}
