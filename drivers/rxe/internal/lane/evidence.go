package lane

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/verbena/verbena/drivers/rxe/internal/queue"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/drivers/rxe/internal/timer"
	"github.com/verbena/verbena/verbs/driver"
)

// Three things prove a peer dead: a local peer's socket closes, its host says that
// nothing has the port, or a device on its address disowns the QP.
const (
	peerEnded  = "the peer's device has gone, or its process has ended"
	portClosed = "the peer's host says that nothing has its UDP port; its process has ended"
	qpDisowned = "the peer's device says that it has no such QP; that has failed, or was closed"
)

const (
	// A QP that was connected within newQP may lead to the successor of a dead peer.
	newQP = time.Second
	// A response that bounces is among the last responseWindow.
	responseWindow = 1 << 16
)

// verdict is why a QP is about to fail.
type verdict struct {
	detail string
	// ifSilent spares the QP if it waits for nothing, or its peer has been heard just now.
	// Its next packet then brings the evidence again.
	ifSilent bool
}

func (v verdict) isSet() bool { return v.detail != "" }

// remoteQP names the peer of a QP.
type remoteQP struct {
	device netip.AddrPort
	qpn    uint32
}

func (q *QP) remote() remoteQP { return remoteQP{q.packets.Route().To, q.queues.Attr.RemoteQPN} }

// takesEvidence is false for a QP whose owner has chosen how long it tries.
func (q *QP) takesEvidence() bool {
	return q.queues.Reliable && q.queues.Sending() && (q.life.failed != nil || q.queues.Timeout() >= defaultTimeout)
}

func (q *QP) isWaiting() bool { return q.queues.SQ.InFlight() || q.life.probed }

// condemn leaves the rest to the QP's timer, since evidence comes in the middle of a round.
func (q *QP) condemn(v verdict) {
	if !q.life.verdict.isSet() || !v.ifSilent {
		q.life.verdict = v
		q.Lane.timers.Start(&q.life.timer, 0)
	}
}

// applyVerdict first takes what the peer sent before its end.
func (q *QP) applyVerdict() {
	l, v := q.Lane, q.life.verdict
	q.packets.Heard()
	for i := 0; i < drainRounds && l.readSocket(); i++ {
	}
	if q.life.verdict != v { // the QP has ended, or the timer is due again
		return
	}
	if v.ifSilent && (q.packets.Heard() || !q.isWaiting()) {
		q.acquit()
		return
	}
	peer := q.packets.Route().To
	q.queues.Abort(0, v.detail)
	if v.ifSilent && !l.spreading[peer] {
		l.spreading[peer] = true
		l.spawn(func() { l.spread(peer, v.detail) })
	}
}

// spread applies the evidence of one QP to the device's others to the same peer. They may
// lead to other processes there, so only those that answer no keepalive are asked about.
func (l *Lane) spread(peer netip.AddrPort, detail string) {
	for _, each := range l.siblings.All() {
		each.lock()
		for _, q := range each.qps {
			switch {
			case q.packets.Route().To != peer || !q.takesEvidence():
			case detail == portClosed && each.timers.Clock()-q.life.connectedAt > newQP:
				q.condemn(verdict{detail: detail})
			case q.life.period == 0 && !q.life.verdict.isSet() && !q.rings.IsLinked():
				q.packets.Heard()
				q.probe()
			}
		}
		each.unlockWoken()
	}
	// The QPs that have just been asked about need not ask for each other again.
	l.lock()
	defer l.unlockWoken()
	forget := &timer.Timer{Fire: func() { delete(l.spreading, peer) }}
	l.timers.Start(forget, 2*firstCheck)
}

// linkLost is shm.Config.LinkLost.
func (l *Lane) linkLost(qpn uint32, peerDied bool) {
	switch q := l.qps[qpn]; {
	case !q.takesEvidence():
	case peerDied:
		q.condemn(verdict{detail: peerEnded})
	default:
		q.rest()
	}
}

// bounced is udp.Config.Bounced. Anyone can forge ICMP, so the PSN has to fit.
func (l *Lane) bounced(b *wire.Bounce) {
	opcode, qpn, psn := b.BTH()
	if mad := b.MAD(); mad != nil && b.MTU == 0 {
		l.group.Notified = true
		l.refused(b.To, mad)
		return
	}
	q := l.byRemote[remoteQP{b.To, qpn}]
	if q == nil || !q.queues.Reliable || !q.queues.Receiving() {
		return
	}
	// A peer may close as soon as it has sent, so a bounced ACK proves nothing.
	isResponse := opcode.Traits()&wire.Response != 0
	switch fits := driver.MTUFor(b.MTU - wire.Overhead); {
	case !q.hasSent(psn, isResponse):
	case b.MTU == 0 && !isResponse && q.takesEvidence():
		q.condemn(verdict{detail: portClosed, ifSilent: true})
	case b.MTU != 0 && fits < q.queues.Attr.MTU:
		q.condemn(verdict{detail: fmt.Sprintf("the path to %v has an MTU of %d, too small for the QP's MTU of %v; connect both ends with an MTU of %v",
			b.To.Addr(), b.MTU, q.queues.Attr.MTU, max(fits, driver.MTU256))})
	}
}

func (q *QP) hasSent(psn wire.PSN, isResponse bool) bool {
	if isResponse {
		age := q.queues.Expected.Since(psn)
		return age > 0 && age <= responseWindow
	}
	return psn.Since(queue.PSNOf(q.queues.SQ.Acked)) >= -1 && psn.Since(wire.PSN(q.queues.Query().SendPSN)) < 0
}

// Disowns reports whether the subject of an inquiry will never answer its asker. A QP
// that is not yet connected may.
func (l *Lane) Disowns(asker netip.Addr, inquiry wire.Inquiry) bool {
	l.lock()
	defer l.mu.Unlock()
	q := l.qps[inquiry.Subject]
	switch {
	case q == nil || q.queues.State == driver.StateError:
		return true
	case q.queues.Receiving():
		return q.packets.Route().To.Addr() != asker || q.queues.Attr.RemoteQPN != inquiry.Asker
	}
	return false
}

// Disowned takes the answer to an inquiry. If refused is set, it is the peer's host that
// has answered, with ICMP.
func (l *Lane) Disowned(peer netip.AddrPort, inquiry wire.Inquiry, refused bool) {
	l.lock()
	defer l.unlockWoken()
	q := l.qps[inquiry.Asker]
	if q == nil || !q.takesEvidence() || q.remote() != (remoteQP{peer, inquiry.Subject}) || inquiry.PSN != queue.PSNOf(q.queues.SQ.Acked) {
		return
	}
	v := verdict{detail: qpDisowned, ifSilent: true}
	if refused {
		v.detail = portClosed
	}
	q.condemn(v)
}
