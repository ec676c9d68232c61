// Package madmux shares one stream of management datagrams among many
// bindings. It is the part of a mad driver that the kernel has for umad: the
// driver supplies a way to transmit, and hands over what arrives.
//
//	mux := madmux.New(madmux.Link{Ports: ports, Transmit: transmit})
//	offer := mux.Offer()
//	mux.Deliver(port, &packet)
package madmux

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/mad/driver"
)

const (
	// maxBindings keeps a binding's number within bits 32 to 47 of a transaction
	// ID. ibsim takes the bits above for itself.
	maxBindings = 1<<16 - 1
	// maxQueued is how many packets may wait for one binding; more are dropped.
	maxQueued = 8192
)

// Link is what lies below a Mux.
type Link struct {
	Ports func() ([]driver.PortAttr, error)
	// Admit, if set, may refuse a binding, or prepare for it.
	Admit func(b driver.BindConfig) error
	// Transmit sends a packet, which it may change but not keep. It may call
	// Deliver.
	Transmit func(port uint8, p *driver.Packet) error
	// Gone, if set, is closed when the device is removed.
	Gone <-chan struct{}
}

// Mux implements the mad table over a Link.
type Mux struct {
	link   Link
	failed chan struct{}

	mu       sync.Mutex
	bindings map[uint16]*binding
	lastID   uint16
	err      error // set before failed is closed
}

type binding struct {
	driver.BindConfig
	id    uint16
	ready chan struct{} // holds a token if the queue may have filled
	queue []driver.Packet
}

// New returns a Mux. It holds no resource.
func New(link Link) *Mux {
	return &Mux{link: link, failed: make(chan struct{}), bindings: map[uint16]*binding{}}
}

// Offer returns the offer of the mad interface.
func (m *Mux) Offer() iface.Offer {
	return driver.Def.Offer(iface.V(1, 0), &driver.Table{QueryPorts: m.ports, Bind: m.bind, Unbind: m.unbind, Send: m.send, Recv: m.recv})
}

// Fail makes every call return err from now on, and wakes the waiters.
func (m *Mux) Fail(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.err == nil {
		m.err = err
		close(m.failed)
	}
}

func (m *Mux) failure() error {
	select {
	case <-m.failed:
		return m.err
	case <-m.link.Gone:
		return iface.ErrRemoved
	default:
		return nil
	}
}

func (m *Mux) ports() ([]driver.PortAttr, error) {
	if err := m.failure(); err != nil {
		return nil, err
	}
	return m.link.Ports()
}

func (m *Mux) bind(want driver.BindConfig) (driver.Handle, error) {
	ports, err := m.ports()
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(ports, func(p driver.PortAttr) bool { return p.Number == want.Port }) {
		return nil, fmt.Errorf("%w: the device has no port %d", driver.ErrInvalid, want.Port)
	}
	if m.link.Admit != nil {
		if err := m.link.Admit(want); err != nil {
			return nil, err
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.bindings) == maxBindings {
		return nil, fmt.Errorf("%w: the device has %d bindings", driver.ErrLimit, maxBindings)
	}
	for _, b := range m.bindings {
		if b.carries(want.Port, want.Class, want.Version, want.OUI) && b.Methods[0]&want.Methods[0]|b.Methods[1]&want.Methods[1] != 0 {
			return nil, fmt.Errorf("%w: another agent serves these methods of class %#02x", driver.ErrBusy, want.Class)
		}
	}
	// Numbers go round, so that a late answer does not reach a new binding.
	for m.lastID++; m.lastID == 0 || m.bindings[m.lastID] != nil; {
		m.lastID++
	}
	b := &binding{BindConfig: want, id: m.lastID, ready: make(chan struct{}, 1)}
	m.bindings[b.id] = b
	return b, nil
}

func (b *binding) carries(port, class, version uint8, oui uint32) bool {
	return b.Port == port && b.Class == class && b.Version == version && b.OUI == oui
}

func (m *Mux) unbind(h driver.Handle) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.bindings, h.(*binding).id)
	return nil
}

func (m *Mux) send(h driver.Handle, packets []driver.Packet) (int, error) {
	b := h.(*binding)
	var p driver.Packet
	for i := range packets {
		if err := m.failure(); err != nil {
			return i, err
		}
		if p = packets[i]; !p.IsResponse() {
			p.SetTID(uint64(b.id)<<32 | p.TID()&0xffffffff)
		}
		if err := m.link.Transmit(b.Port, &p); err != nil {
			return i, err
		}
	}
	return len(packets), nil
}

func (m *Mux) recv(ctx context.Context, h driver.Handle, packets []driver.Packet) (int, error) {
	b := h.(*binding)
	for {
		if err := m.failure(); err != nil {
			return 0, err
		}
		m.mu.Lock()
		n := copy(packets, b.queue)
		if n == len(b.queue) {
			b.queue = b.queue[:0]
		} else {
			b.queue = b.queue[n:]
		}
		m.mu.Unlock()
		if n > 0 {
			return n, nil
		}
		select {
		case <-b.ready:
		case <-m.failed:
		case <-m.link.Gone:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// Deliver hands over a packet that arrived at a port, and does not keep it. It
// never waits for a receiver. A Get or a Set that nobody serves is refused
// through Transmit.
func (m *Mux) Deliver(port uint8, p *driver.Packet) {
	m.mu.Lock()
	b := m.receiver(port, p)
	if b != nil && len(b.queue) < maxQueued {
		b.queue = append(b.queue, *p)
		select {
		case b.ready <- struct{}{}:
		default:
		}
	}
	m.mu.Unlock()

	const get, set = 0x01, 0x02
	if b == nil && !p.Lost && (p.Method() == get || p.Method() == set) {
		refusal := Answer(p, StatusUnsupported)
		_ = m.link.Transmit(port, &refusal) // as any datagram, it may be lost
	}
}

// Serves reports whether a binding would take the packet.
func (m *Mux) Serves(port uint8, p *driver.Packet) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.receiver(port, p) != nil
}

func (m *Mux) receiver(port uint8, p *driver.Packet) *binding {
	if p.IsResponse() || p.Lost {
		if b := m.bindings[uint16(p.TID()>>32)]; b != nil && b.Port == port && b.Class == p.Class() {
			return b
		}
		return nil
	}
	for _, b := range m.bindings {
		if b.carries(port, p.Class(), p.Version(), p.OUI()) && b.Methods.Has(p.Method()) {
			return b
		}
	}
	return nil
}

// The statuses with which an agent refuses a request.
const (
	StatusBadVersion  = 0x0004
	StatusUnsupported = 0x000c // this combination of method and attribute
	StatusInvalid     = 0x001c // a value in the attribute or its modifier
)

// Answer returns the GetResp to a request, with the request's own payload.
func Answer(request *driver.Packet, status uint16) driver.Packet {
	p := driver.Packet{Addr: request.Addr, Data: request.Data}
	p.Data[3] = 0x81
	if p.Data[1] == 0x81 {
		status |= 0x8000 // a directed route's direction bit: returning
	}
	binary.BigEndian.PutUint16(p.Data[4:], status)
	if p.Class() != 0x01 {
		p.Addr.QKey = driver.QKey
	}
	return p
}
