package device

import (
	"encoding/binary"
	"net/netip"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/drivers/rxe/internal/share"
)

// All devices on an address read the socket of QP 1. Whichever gets a datagram that is
// for another passes it on, so a stopped process holds up nobody.

// Siblings is the way to the other devices on the address.
type Siblings struct{ member *share.Member }

// Siblings returns that of the device.
func (d *Device) Siblings() Siblings { return Siblings{d.member} }

// Home returns the slot by which the others know this device.
func (s Siblings) Home() int {
	if s.member == nil {
		return 0
	}
	return s.member.Home()
}

// Offer has the datagrams that are passed to a name come to this device, until withdraw
// is called. If another device has the name, the error matches EADDRINUSE.
func (s Siblings) Offer(name string) (withdraw func(), err error) {
	if s.member == nil {
		return func() {}, nil
	}
	return s.member.Offer(name)
}

// PassToOffer reports whether a device has offered that name. Like the methods below,
// it passes on no datagram a second time.
func (s Siblings) PassToOffer(name string, mad MAD) bool {
	return s.mayPass(mad) && s.member.SendToOffer(name, encodePassed(mad))
}

// PassTo reports whether another device has that slot.
func (s Siblings) PassTo(slot int, mad MAD) bool {
	return s.mayPass(mad) && slot != s.Home() && s.member.SendTo(slot, encodePassed(mad))
}

// PassToAll reports whether there is another device.
func (s Siblings) PassToAll(mad MAD) bool {
	return s.mayPass(mad) && s.member.Broadcast(encodePassed(mad))
}

func (s Siblings) mayPass(mad MAD) bool { return s.member != nil && !mad.Passed && !mad.Refused }

// passed is a MAD on its way between devices.
type passed struct {
	Addr         [16]byte
	Port         uint16
	QPN, QKey    uint32
	TrafficClass uint8
	Data         [wire.MADLen]byte
}

func encodePassed(mad MAD) []byte {
	p := passed{mad.Peer.Addr().As16(), mad.Peer.Port(), mad.QPN, mad.QKey, mad.TrafficClass, [wire.MADLen]byte(mad.Data)}
	message, _ := binary.Append(nil, binary.BigEndian, &p) // its size is fixed
	return message
}

func (m *management) receivePassed(message []byte) {
	var p passed
	if _, err := binary.Decode(message, binary.BigEndian, &p); err != nil {
		return
	}
	peer := netip.AddrPortFrom(netip.AddrFrom16(p.Addr).Unmap(), p.Port)
	m.add(MAD{Peer: peer, QPN: p.QPN, QKey: p.QKey, TrafficClass: p.TrafficClass, Data: p.Data[:], Passed: true})
}
