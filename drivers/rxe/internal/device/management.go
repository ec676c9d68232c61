package device

import (
	"bytes"
	"fmt"
	"net/netip"

	"github.com/verbena/verbena/drivers/rxe/internal/link"
	"github.com/verbena/verbena/drivers/rxe/internal/roce"
	"github.com/verbena/verbena/verbs/driver"
)

// ManagementQKey is the Q_Key of QP 1.
const ManagementQKey = roce.ManagementQKey

const (
	madLen = 256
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
}

type management struct {
	handlers map[uint8]func(MAD)
	queue    chan MAD
	dropped  uint64
}

// HandleMAD sets the handler of a management class, or with nil removes it. One
// goroutine calls all handlers, outside the device's lock.
func (d *Device) HandleMAD(class uint8, handler func(MAD)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	m := &d.mads
	if m.handlers == nil {
		m.handlers = map[uint8]func(MAD){}
	}
	m.handlers[class] = handler
}

func (d *Device) receiveMAD(p *link.Packet) {
	m := &d.mads
	if len(p.Payload) != madLen || m.handlers[p.Payload[1]] == nil || len(m.queue) == madBacklog {
		m.dropped++
		return
	}
	if m.queue == nil {
		m.queue = make(chan MAD, madBacklog)
		stopped := make(chan struct{})
		d.stopped = append(d.stopped, stopped)
		go d.dispatchMADs(m.queue, stopped)
	}
	m.queue <- MAD{netip.AddrPortFrom(p.From.Addr(), p.ReplyPort()), p.SrcQPN, p.QKey, p.TrafficClass, bytes.Clone(p.Payload)}
}

func (d *Device) dispatchMADs(queue <-chan MAD, stopped chan<- struct{}) {
	defer close(stopped)
	for {
		select {
		case <-d.gone:
			return
		case mad := <-queue:
			d.mu.Lock()
			handler := d.mads.handlers[mad.Data[1]]
			d.mu.Unlock()
			if handler != nil {
				handler(mad)
			}
		}
	}
}

// SendMAD sends a datagram from QP 1. It does not block.
func (d *Device) SendMAD(mad MAD) error {
	return d.do(func() error {
		route, err := d.route(&driver.AHAttr{Port: 1, GID: driver.GIDFromAddr(mad.Peer.Addr()), UDPPort: mad.Peer.Port(), TrafficClass: mad.TrafficClass}, false)
		if err != nil {
			return err
		}
		if len(mad.Data) != madLen {
			return fmt.Errorf("%w: a MAD has %d bytes, not %d", driver.ErrInvalid, madLen, len(mad.Data))
		}
		// What is owed goes first: a disconnect must not overtake the last ACK.
		d.engine.SendDeferred()
		d.engine.SendLate()
		d.flush()
		d.engine.SendManagement(&route, mad.QPN, mad.QKey, mad.Data)
		return nil
	})
}
