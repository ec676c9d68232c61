package device

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/verbena/verbena/drivers/rxe/internal/link"
	"github.com/verbena/verbena/drivers/rxe/internal/roce"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

// inProcess holds the open devices of this process by address.
var inProcess sync.Map // netip.AddrPort → *Device

// peer is a device that QPs or address handles lead to.
type peer struct {
	*roce.Peer
	addr      netip.AddrPort
	refs      int
	neighbour *Device // if it is another device of this process
}

// route checks a path.
func (d *Device) route(path *driver.AHAttr, allowMulticast bool) (link.Route, error) {
	to, own := path.GID.Addr(), d.Addr().Addr()
	var problem string
	switch {
	case path.Port != 1:
		problem = fmt.Sprintf("Port is %d, and the device has only port 1", path.Port)
	case path.GID.IsZero() || to.IsUnspecified():
		problem = "GID is unset, and RoCE addresses peers by GID"
	case path.GIDIndex != 0:
		problem = fmt.Sprintf("GIDIndex is %d, and the table has only index 0", path.GIDIndex)
	case to.Is4() != own.Is4():
		problem = fmt.Sprintf("GID %v and the device's address %v are of different IP versions", to, own)
	case to.IsMulticast() && !allowMulticast:
		problem = fmt.Sprintf("GID %v is a multicast group, which only UD can send to", to)
	case path.ServiceLevel > 15 || path.FlowLabel >= 1<<20:
		problem = "ServiceLevel has more than 4 bits, or FlowLabel more than 20"
	default:
		return link.Route{To: netip.AddrPortFrom(to, cmp.Or(path.UDPPort, wire.Port)), TrafficClass: path.TrafficClass, HopLimit: path.HopLimit}, nil
	}
	return link.Route{}, fmt.Errorf("%w: the path's %s", driver.ErrInvalid, problem)
}

// holdPeer returns the peer at an address, with one more reference.
func (d *Device) holdPeer(addr netip.AddrPort) *peer {
	p := d.peers[addr]
	if p == nil {
		p = &peer{Peer: d.engine.NewPeer(), addr: addr}
		d.peers[addr] = p
	}
	p.refs++
	found, _ := inProcess.Load(addr)
	if neighbour, _ := found.(*Device); neighbour != p.neighbour && neighbour != d {
		p.neighbour = neighbour
		d.listNeighbours()
	}
	return p
}

func (d *Device) releasePeer(p *peer) {
	if p == nil {
		return
	}
	if p.refs--; p.refs == 0 {
		delete(d.peers, p.addr)
		if p.neighbour != nil {
			d.listNeighbours()
		}
	}
}

func (d *Device) listNeighbours() {
	var list []*Device
	for _, p := range d.peers {
		if p.neighbour != nil {
			list = append(list, p.neighbour)
		}
	}
	d.neighbours.Store(new(slices.Clip(list)))
}

// maxServed neighbours get a round from each empty poll, in turn.
const maxServed = 4

// serveNeighbours drives the peers in this process, so that one goroutine can
// play both ends. The caller does not hold d.mu.
func (d *Device) serveNeighbours() (worked bool) {
	list := *d.neighbours.Load()
	next := 0
	if len(list) > maxServed {
		next = int(d.nextNeighbour.Add(maxServed) % uint32(len(list)))
	}
	for i := range min(len(list), maxServed) {
		// One that is locked has somebody driving it.
		if n := list[(next+i)%len(list)]; n.mu.TryLock() {
			worked = n.err == nil && n.poll() || worked
			n.mu.Unlock()
		}
	}
	return worked
}

// handOverNeighbours is handOver for the devices that serveNeighbours drives.
func (d *Device) handOverNeighbours() {
	for _, n := range *d.neighbours.Load() {
		n.mu.Lock()
		n.handOver()
		n.mu.Unlock()
	}
}
