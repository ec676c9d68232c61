// Package roce carries the requests of QPs as RoCE v2 packets: it numbers them,
// acknowledges them, sends them again and paces them. What a request does is the
// business of package queue.
//
// requester.go sends what the window of peer.go allows, and completer.go takes the answers.
// repair.go acts on NAKs, requester_fetch.go on lost responses, and retry.go on silence.
// backpressure.go holds UC and UD back for a receiver on this host.
// responder.go executes the peer's requests; early.go holds those that overtake another.
//
// It is a state machine. It does no I/O, starts no goroutine and takes no lock: its
// lane serialises all calls, hands it packets, runs its timers, and flushes its link.
package roce

import (
	"net/netip"

	"github.com/verbena/verbena/drivers/rxe/internal/queue"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/drivers/rxe/internal/timer"
	"github.com/verbena/verbena/verbs/driver"
)

// Link carries packets away. Like a network it may lose them.
type Link interface {
	// Send copies a packet, which leaves when the lane flushes the link, or sooner.
	// It reports false, and sends nothing, if reading the payload faults.
	Send(route *wire.Route, h *wire.Header, payload []byte) bool
	// Blocked reports whether packets wait for room in the socket. Only ACKs should
	// be added then.
	Blocked() bool
	// Backlog returns how many bytes wait in the socket at an address, and how many it
	// holds. Both are 0 if that cannot be seen, as on another host.
	Backlog(to netip.AddrPort) (queued, size int)
}

// Config is what an Engine is given by its lane.
type Config struct {
	Group  *queue.Group
	Timers *timer.Set
	Link   Link
	// Slot goes into the QP numbers.
	Slot int
	// ReplyPort is the device's UDP port if that is not 4791, and else 0.
	ReplyPort uint16
	// Budget is how many bytes a peer's socket is taken to hold.
	Budget int
	// Management is given the packets for QP 1.
	Management func(p *wire.Packet)
	// Silent, if set, is told of a QP whose peer has not answered for a while.
	Silent func(q *QP)
}

// Engine is the packet path of one lane.
type Engine struct {
	Config
	qps       queue.Table[QP]
	peers     map[netip.AddrPort]*peer
	groups    map[driver.GID][]*QP
	count     counters
	heldBytes int // bytes of the packets that have come early

	destinations destinations // of UC and UD packets

	ready     fifo // QPs that may have something to send
	late      fifo // QPs that may have to send an ACK that nobody asked for
	lateTimer timer.Timer

	// Scratch space, since what is passed to a link escapes.
	out     wire.Header
	request queue.Request
	bytes   [driver.GRHLen]byte
	joined  [wire.MaxPayload]byte
}

// New returns an engine with no QPs.
func New(config Config) *Engine {
	e := &Engine{Config: config, peers: map[netip.AddrPort]*peer{}, groups: map[driver.GID][]*QP{}}
	e.destinations.others = map[netip.AddrPort]destination{}
	e.qps.Quarantine = 512 // a slot has few numbers, and packets for a closed QP may be on their way
	e.out.PKey = wire.DefaultPKey
	e.out.Migrated = true // a QP that has no alternate path is in state Migrated
	e.out.ReplyPort = config.ReplyPort
	e.lateTimer.Fire = e.SendLate
	return e
}

func (e *Engine) find(qpn uint32) *QP {
	if q := e.qps.At(qpn); q != nil && q.Num == qpn {
		return q
	}
	return nil
}

// Receive acts on a packet that has arrived. Call Run after a batch of them.
func (e *Engine) Receive(p *wire.Packet) {
	e.Group.Count.RxPackets++
	e.Group.Count.RxBytes += uint64(len(p.Payload))
	if p.PKey|0x8000 != wire.DefaultPKey {
		e.count.dropPKey++
		return
	}
	if p.Opcode == wire.CNP {
		e.receiveCNP(p)
		return
	}
	service := p.Opcode.Service()
	if service == wire.UD {
		e.receiveDatagram(p)
		return
	}
	switch q := e.find(p.QPN); {
	case q == nil || q.Service != service:
		e.count.dropNoQP++
	case !q.Receiving():
		e.count.dropState++
	case p.From.Addr() != q.route.To.Addr():
		e.count.dropSource++
	default:
		q.life.heard = true
		q.receive(p)
	}
}

func (q *QP) receive(p *wire.Packet) {
	if p.TrafficClass&congestionExperienced == congestionExperienced {
		q.receiveMark(p)
	}
	switch {
	case p.Opcode.Traits()&wire.Response != 0:
		q.receiveResponse(p)
	case q.Service == wire.UC:
		q.receiveUnreliable(p)
	default:
		q.receiveRequest(p)
	}
}

// Run gives each QP that has something to send one turn.
func (e *Engine) Run() {
	for range e.ready.len() {
		q := e.ready.pop()
		q.isReady = false
		q.run()
	}
}

// Ready reports whether Run has work. It stays true while that work waits for a
// blocked link, so a lane that finds the link blocked waits for the link instead.
func (e *Engine) Ready() bool { return e.ready.len() > 0 }

func (e *Engine) schedule(q *QP) {
	if !q.isReady {
		q.isReady = true
		e.ready.push(q)
	}
}

// SendManagement sends a datagram from QP 1.
func (e *Engine) SendManagement(route *wire.Route, qpn, qkey uint32, payload []byte) {
	h := e.header(wire.UD.Opcode(wire.SendOnly), qpn, 0)
	h.QKey = qkey
	h.SrcQPN = wire.ManagementQPN
	e.send(route, h, payload)
}

// header starts the next packet in the scratch space.
func (e *Engine) header(opcode wire.Opcode, qpn uint32, psn wire.PSN) *wire.Header {
	h := &e.out
	h.Opcode = opcode
	h.QPN = qpn
	h.PSN = psn
	h.Solicited = false
	h.AckRequest = false
	return h
}

func (e *Engine) send(route *wire.Route, h *wire.Header, payload []byte) bool {
	if !e.Link.Send(route, h, payload) {
		return false
	}
	e.Group.Count.TxPackets++
	e.Group.Count.TxBytes += uint64(len(payload))
	return true
}
