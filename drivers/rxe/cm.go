package rxe

import (
	"net/netip"

	cm "github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/drivers/rxe/internal/device"
	"github.com/verbena/verbena/drivers/rxe/internal/gsi"
	"github.com/verbena/verbena/iface"
)

// cmOffer starts the connection manager on QP 1. It runs even if no program
// queries it, so that a request for a closed port is refused at once.
func cmOffer(d *device.Device) iface.Offer {
	agent := gsi.NewAgent(gsi.Port{Addr: d.Addr(), GUID: uint64(d.GUID()), MTU: d.MTU()}, func(p gsi.Packet) {
		// What cannot be sent counts as lost, and is sent again.
		_ = d.SendMAD(device.MAD{Peer: p.Peer, QPN: 1, QKey: device.ManagementQKey, TrafficClass: p.TrafficClass, Data: p.MAD})
	}, d.Gone())
	d.HandleMAD(gsi.Class, func(m device.MAD) { agent.Deliver(gsi.Packet{Peer: m.Peer, MAD: m.Data}) })
	d.OnClose(agent.Stop)
	return cm.Def.Offer(iface.V(1, 0), agent.Table())
}

// forAddress names the userspace device for an address of this host.
func forAddress(local, remote netip.Addr) (spec string, ok bool) {
	switch {
	case local.IsLoopback() || local.IsUnspecified():
		return userName, true
	case local == remote:
		// Port 4791 of this address is for the process that listens there.
		return "addr=" + local.String() + ",port=0", true
	}
	return "addr=" + local.String(), true
}
