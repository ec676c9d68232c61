package roce

import (
	"github.com/verbena/verbena/drivers/rxe/internal/queue"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
)

// liveness is what a QP knows of whether its peer lives. Its lane draws the conclusions.
type liveness struct {
	heard  bool // a packet has come since this was last cleared
	probed bool // the next stale ACK answers a keepalive
}

// noteSilence is called each time that the QP's timer finds packets in flight and no
// progress.
func (q *QP) noteSilence() {
	if q.e.Silent != nil {
		q.e.Silent(q)
	}
}

func (q *QP) endLiveness() { q.life = liveness{} }

// Heard reports whether a packet has come from the peer since the last call.
func (q *QP) Heard() bool {
	heard := q.life.heard
	q.life.heard = false
	return heard
}

// SendKeepAlive sends an empty write with the PSN before the oldest that is not
// acknowledged. Any responder takes it for a duplicate, and only acknowledges it.
func (q *QP) SendKeepAlive() {
	h := q.e.header(q.Service.Opcode(wire.WriteOnly), q.Attr.RemoteQPN, queue.PSNOf(q.SQ.Acked).Add(-1))
	h.AckRequest = true
	h.Addr = 0
	h.RKey = 0
	h.Length = 0
	q.life.probed = true
	q.e.send(&q.route, h, nil)
}

// dropResponse counts a response to nothing in flight.
func (q *QP) dropResponse() {
	if !q.life.probed {
		q.e.count.dropResponse++
	}
	q.life.probed = false
}

// Inquire asks the peer's device whether it still has the QP.
func (q *QP) Inquire() {
	inquiry := wire.Inquiry{Asker: q.Num, Subject: q.Attr.RemoteQPN, PSN: queue.PSNOf(q.SQ.Acked)}
	q.e.SendManagement(&q.route, wire.ManagementQPN, ManagementQKey, inquiry.Encode())
}
