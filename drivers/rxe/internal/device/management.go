package device

import (
	"bytes"
	"cmp"
	"fmt"
	"net/netip"
	"sync"

	"github.com/verbena/verbena/drivers/rxe/internal/roce"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

// ManagementQKey is the Q_Key of QP 1.
const ManagementQKey = roce.ManagementQKey

const (
	// madBacklog datagrams can wait for their handlers. More are dropped.
	madBacklog = 8192
)

// MAD is a management datagram to or from QP 1.
type MAD struct {
	// Peer is the other device, with the port on which it listens.
	Peer netip.AddrPort
	// QPN and QKey are the other end's; usually 1 and ManagementQKey.
	QPN, QKey    uint32
	TrafficClass uint8
	// Data has 256 bytes. A handler may keep it.
	Data []byte
	// Passed is set if another device on the address has read it, and passed it on.
	Passed bool
	// Refused marks one of our own, for which the peer's host has no socket.
	Refused bool
}

// management passes the datagrams that arrive to their handlers.
type management struct {
	gone       <-chan struct{}
	dispatcher sync.WaitGroup

	mu               sync.Mutex // guards what follows; it is taken after a lane's lock
	handlers         [256]func(MAD)
	queue            []MAD
	arrived          chan struct{} // nil until the dispatcher has been started
	started, stopped bool
	dropped          uint64
}

// HandleMAD sets the handler of a management class, or with nil removes it. One
// goroutine calls all handlers, with no lock held.
func (d *Device) HandleMAD(class uint8, handler func(MAD)) {
	m := &d.mads
	m.mu.Lock()
	defer m.mu.Unlock()
	m.handlers[class] = handler
}

// Start lets the handlers be called.
func (d *Device) Start() {
	m := &d.mads
	m.mu.Lock()
	defer m.mu.Unlock()
	m.started = true
	m.wake()
}

func (m *management) receive(p *wire.Packet) {
	peer := netip.AddrPortFrom(p.From.Addr(), cmp.Or(p.ReplyPort, wire.Port))
	m.add(MAD{Peer: peer, QPN: p.SrcQPN, QKey: p.QKey, TrafficClass: p.TrafficClass, Data: p.Payload})
}

func (m *management) refused(peer netip.AddrPort, data []byte) {
	m.add(MAD{Peer: peer, Data: data, Refused: true})
}

func (m *management) add(mad MAD) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(mad.Data) != wire.MADLen || m.started && m.handlers[mad.Data[1]] == nil || len(m.queue) == madBacklog {
		m.dropped++
		return
	}
	mad.Data = bytes.Clone(mad.Data)
	m.queue = append(m.queue, mad)
	m.wake()
}

// wake starts the dispatcher when it is first needed.
func (m *management) wake() {
	if !m.started || m.stopped || len(m.queue) == 0 {
		return
	}
	if m.arrived == nil {
		m.arrived = make(chan struct{}, 1)
		m.dispatcher.Go(m.dispatch)
	}
	signal(m.arrived)
}

func (m *management) dispatch() {
	for {
		select {
		case <-m.gone:
			return
		case <-m.arrived:
		}
		m.handleNext()
	}
}

func (m *management) handleNext() bool {
	mad, handler := m.take()
	if handler != nil {
		handler(mad)
	}
	return mad.Data != nil
}

// stop waits for the dispatcher of a device that is gone, and handles what that has left.
func (m *management) stop() {
	m.mu.Lock()
	m.stopped = true
	left := len(m.queue)
	m.mu.Unlock()
	m.dispatcher.Wait()
	for ; left > 0 && m.handleNext(); left-- {
	}
}

// take removes the oldest datagram, if there is one, and returns it with its handler.
func (m *management) take() (MAD, func(MAD)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.queue) == 0 {
		return MAD{}, nil
	}
	mad := m.queue[0]
	m.queue = m.queue[1:]
	m.wake()
	return mad, m.handlers[mad.Data[1]]
}

func (m *management) drops() uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.dropped
}

// SendMAD sends a datagram from QP 1. It does not block.
func (d *Device) SendMAD(mad MAD) error {
	path := driver.AHAttr{Port: 1, GID: driver.GIDFromAddr(mad.Peer.Addr()), UDPPort: mad.Peer.Port(), TrafficClass: mad.TrafficClass}
	route, err := d.route(&path, false)
	if err := cmp.Or(d.Err(), err); err != nil {
		return err
	}
	if len(mad.Data) != wire.MADLen {
		return fmt.Errorf("%w: a MAD has %d bytes, not %d", driver.ErrInvalid, wire.MADLen, len(mad.Data))
	}
	d.sendLateACKs() // a disconnect must not overtake the last ACK
	d.lanes.At(0).SendManagement(&route, mad.QPN, mad.QKey, mad.Data)
	return nil
}
