// Package roce is the InfiniBand transport layer: requester, completer and
// responder, for RC, UC, UD and XRC, and the queues and keys that they work on.
//
// It is a state machine. It does no I/O, starts no goroutine and takes no lock:
// its owner serialises all calls, hands it packets and a clock, and carries away
// what it adds to a link.
package roce

import (
	"math/rand/v2"
	"time"

	"github.com/verbena/verbena/drivers/rxe/internal/link"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

// Config is what an Engine is given by its owner.
type Config struct {
	// Network carries every packet that no Local link does.
	Network link.Link
	// MTU is the port's.
	MTU driver.MTU
	// Budget is how many bytes may be on their way to one peer over Network.
	Budget int
	// Clock returns the time since some moment in the past.
	Clock func() time.Duration
	// Random chooses QP numbers and keys.
	Random *rand.Rand
	// Management is given the packets for QP 1.
	Management func(p *link.Packet)
}

// Engine is the transport of one device.
type Engine struct {
	Config
	qps    table[QP]
	keys   table[grant]
	srqs   table[SRQ] // those of XRC, which packets name
	groups map[driver.GID][]*QP
	timers timerHeap
	count  counters

	ready    fifo // QPs that may have something to send
	deferred fifo // QPs whose ACK waits for a request to travel with
	late     fifo // QPs that may have to send an ACK that nobody asked for
	lateAt   time.Duration

	// Scratch space, since what is passed to a link escapes.
	out    wire.Header
	pieces [MaxSGE]piece
	bytes  [driver.GRHLen]byte
	joined [link.MaxCopiedRun]byte
}

// New returns an engine with no objects.
func New(config Config) *Engine {
	e := &Engine{Config: config, groups: map[driver.GID][]*QP{}, lateAt: Never}
	e.out.PKey = wire.DefaultPKey
	return e
}

// Receive acts on a packet that has arrived. Call Run after a batch of them.
func (e *Engine) Receive(p *link.Packet) {
	if p.Train {
		e.receiveTrain(p)
		return
	}
	e.count.rxPackets++
	e.count.rxBytes += uint64(len(p.Payload))
	if p.PKey|0x8000 != wire.DefaultPKey {
		e.count.dropPKey++
		return
	}
	service := p.Opcode.Service()
	if service == wire.UD {
		e.receiveDatagram(p)
		return
	}
	switch q := e.qps.get(p.QPN); {
	case q == nil || q.service != service:
		e.count.dropNoQP++
	case !q.receiving():
		e.count.dropState++
	case p.From.Addr() != q.route.To.Addr():
		e.count.dropSource++
	case p.Opcode == wire.RC.Opcode(wire.SendOnly) && q.receiveShort(p):
	case p.Opcode.Traits()&wire.Response != 0:
		q.receiveResponse(p)
	case service == wire.UC:
		q.receiveUnreliable(p)
	default:
		q.receiveRequest(p)
	}
}

// receiveTrain makes the checks of Receive once for all messages. If one fails,
// each goes through them again, to be counted.
func (e *Engine) receiveTrain(p *link.Packet) {
	q := e.qps.get(p.QPN)
	if q != nil && q.service == wire.RC && p.Opcode == wire.RC.Opcode(wire.SendOnly) && p.PKey == wire.DefaultPKey && p.From.Addr() == q.route.To.Addr() {
		q.receiveTrain(p)
	} else {
		p.Uncouple(e)
	}
}

// Run gives each QP that has something to send one turn. It reports whether
// there was any.
func (e *Engine) Run() bool {
	n := e.ready.len()
	for range n {
		q := e.ready.pop()
		q.isReady = false
		q.run()
	}
	return n > 0
}

// Ready reports whether Run has work left.
func (e *Engine) Ready() bool { return e.ready.len() > 0 }

// Busy reports whether Run or SendDeferred has work left.
func (e *Engine) Busy() bool { return e.ready.len()+e.deferred.len() > 0 }

// SendDeferred sends the ACKs that were held back in the hope of a reply that
// they could travel with. The owner calls it as soon as that hope is gone.
func (e *Engine) SendDeferred() {
	for e.deferred.len() > 0 {
		q := e.deferred.pop()
		q.isDeferred = false
		q.sendAcknowledgement()
	}
}

func (e *Engine) schedule(q *QP) {
	if !q.isReady {
		q.isReady = true
		e.ready.push(q)
	}
}

// SendManagement sends a datagram from QP 1.
func (e *Engine) SendManagement(route *link.Route, qpn, qkey uint32, payload []byte) {
	h := e.header(wire.UD.Opcode(wire.SendOnly), qpn, 0)
	h.QKey, h.SrcQPN = qkey, managementQPN
	e.countSent(1, len(payload))
	e.Network.Send(route, h, payload)
}

// header starts the next packet in the scratch space.
func (e *Engine) header(opcode wire.Opcode, qpn uint32, psn wire.PSN) *wire.Header {
	h := &e.out
	h.Opcode, h.QPN, h.PSN, h.Solicited, h.AckRequest = opcode, qpn, psn, false, false
	return h
}

func (e *Engine) countSent(packets, bytes int) {
	e.count.txPackets += uint64(packets)
	e.count.txBytes += uint64(bytes)
}
