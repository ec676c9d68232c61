package rxe

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"github.com/verbena/verbena/drivers/rxe/internal/device"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/madmux"
	mad "github.com/verbena/verbena/mad/driver"
	verbs "github.com/verbena/verbena/verbs/driver"
)

// The management classes, and the methods, that the device treats specially.
const (
	madClassSubnet      = 0x01
	madClassPerformance = 0x04
	madClassConnection  = 0x07
	madClassLast        = 0x4f

	madGet = 0x01
	madSet = 0x02

	// madSlotOffset is that of the top 16 bits of the transaction ID. In a request they
	// are our home slot, so that the response finds this device among those on its address.
	madSlotOffset = 8
)

// madPort is QP1 of the userspace device.
type madPort struct {
	device      *device.Device
	mux         *madmux.Mux
	performance performanceAgent
}

// madOffer starts the device's answers to management datagrams, and returns the
// interface through which programs send their own.
func madOffer(d *device.Device) iface.Offer {
	p := &madPort{device: d, performance: performanceAgent{read: d.Counters}}
	p.mux = madmux.New(madmux.Link{Ports: p.ports, Admit: admitBinding, Transmit: p.transmit, Gone: d.Gone()})
	for class := uint8(madClassSubnet + 1); class <= madClassLast; class++ {
		if class != madClassConnection {
			d.HandleMAD(class, p.receive)
		}
	}
	return p.mux.Offer()
}

func (p *madPort) ports() ([]mad.PortAttr, error) {
	addr := p.device.Addr()
	attr := mad.PortAttr{Number: 1, GUID: p.device.GUID(), State: verbs.PortActive, LinkLayer: verbs.LinkEthernet, GID: verbs.GIDFromAddr(addr.Addr())}
	if addr.Port() != wire.Port {
		attr.UDPPort = addr.Port()
	}
	return []mad.PortAttr{attr}, nil
}

func admitBinding(b mad.BindConfig) error {
	switch {
	case b.Class == madClassSubnet:
		return fmt.Errorf("a port on Ethernet has no subnet management: %w", errors.ErrUnsupported)
	case b.Class == madClassConnection:
		return fmt.Errorf("the device keeps this class for its connection manager; use package cm: %w", errors.ErrUnsupported)
	case b.Class == madClassPerformance && b.Version == 1 && (b.Methods.Has(madGet) || b.Methods.Has(madSet)):
		return fmt.Errorf("%w: the device answers performance queries itself", mad.ErrBusy)
	}
	return nil
}

func (p *madPort) transmit(_ uint8, packet *mad.Packet) error {
	switch a := &packet.Addr; {
	case a.GID.IsZero():
		return fmt.Errorf("%w: the port is on Ethernet, so the address needs a GID", mad.ErrInvalid)
	case a.PKeyIndex != 0 || a.HasGIDIndex && a.GIDIndex != 0:
		return fmt.Errorf("%w: the port has only P_Key index 0 and GID index 0", mad.ErrInvalid)
	}
	data := packet.Data
	if !packet.IsResponse() {
		binary.BigEndian.PutUint16(data[madSlotOffset:], uint16(p.device.Siblings().Home()))
	}
	return p.device.SendMAD(device.MAD{
		Peer: netip.AddrPortFrom(packet.Addr.GID.Addr(), packet.Addr.UDPPort),
		QPN:  packet.Addr.QPN, QKey: packet.Addr.QKey, TrafficClass: packet.Addr.TrafficClass, Data: data[:],
	})
}

func (p *madPort) receive(m device.MAD) {
	const baseVersion = 1
	if m.Data[0] != baseVersion || m.Refused {
		return
	}
	packet := mad.Packet{Data: [mad.Size]byte(m.Data), Addr: mad.Address{QPN: m.QPN, GID: verbs.GIDFromAddr(m.Peer.Addr()), TrafficClass: m.TrafficClass}}
	if m.Peer.Port() != wire.Port {
		packet.Addr.UDPPort = m.Peer.Port()
	}
	siblings := p.device.Siblings()
	switch {
	case packet.IsResponse():
		slot := int(binary.BigEndian.Uint16(m.Data[madSlotOffset:]))
		if slot != siblings.Home() {
			siblings.PassTo(slot, m)
			return
		}
		p.mux.Deliver(1, &packet)
	case packet.Class() == madClassPerformance && packet.Version() == 1 && (packet.Method() == madGet || packet.Method() == madSet):
		if answer, err := p.performance.answer(&packet); err == nil {
			_ = p.transmit(1, &answer) // as any datagram, it may be lost
		}
	case p.mux.Serves(1, &packet) || !m.Passed && !siblings.PassToAll(m):
		// A request is refused only by a device that is alone on its address.
		p.mux.Deliver(1, &packet)
	}
}
