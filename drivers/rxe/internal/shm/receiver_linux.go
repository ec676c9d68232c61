package shm

import (
	"net/netip"
	"slices"

	"github.com/verbena/verbena/internal/shmem"
)

// receiver is a ring that leads to this device, and its socket.
type receiver struct {
	reader
	control *control
}

// serveReceiver is the life of a connection that was accepted.
func (p *Paths) serveReceiver(c *control) {
	defer c.close()
	room := false
	p.locked(func() {
		if room = len(p.accepted) < maxPeers; room {
			p.accepted[c] = struct{}{}
		}
	})
	if !room {
		return
	}
	defer p.locked(func() { delete(p.accepted, c) })

	hello, fd, err := c.receiveWithin(greetingWait)
	if err != nil {
		return
	}
	mem, err := shmem.Map(fd, 0, ringLen)
	closeFD(fd)
	if err != nil {
		return
	}
	in := &receiver{reader{ring: newRing(mem), regions: map[uint64][]byte{}}, c}
	defer in.unmap()
	in.packet.Local, in.packet.To = true, p.host.Addr
	in.packet.From = netip.AddrPortFrom(netip.AddrFrom16(hello.Addr).Unmap(), uint16(hello.Port))
	if hello.Kind != msgHello || !p.locked(func() {
		p.receivers = append(p.receivers, in)
		in.sleep()
		_ = c.send(message{Kind: msgWelcome}, -1) // if it fails, the peer hangs up
	}) {
		return
	}
	for p.follow(in) {
	}
	p.locked(p.host.Drain)
	p.locked(func() {
		p.frames += in.frames
		p.receivers = slices.DeleteFunc(p.receivers, func(other *receiver) bool { return other == in })
	})
}

// follow acts on the sender's next message. It reports false at the end.
func (p *Paths) follow(in *receiver) bool {
	m, fd, err := in.control.receive()
	defer closeFD(fd)
	if err != nil {
		return false
	}
	return p.locked(func() {
		switch old, known := in.regions[m.Region]; {
		case in.broken:
			return
		case m.Kind == msgUnshare:
			if known {
				delete(in.regions, m.Region)
				shmem.Unmap(old)
			}
			_ = in.control.send(message{Kind: msgUnshared}, -1) // if it is full, any answer there will do
		case m.Kind == msgShare && !known && len(in.regions) < 2*maxRegions:
			// With no answer, the sender goes on copying through the ring.
			if mem, err := shmem.MapReadOnly(fd, m.Offset, int(m.Length)); err == nil {
				in.regions[m.Region] = mem[:m.Length]
				_ = in.control.send(message{Kind: msgShared, Region: m.Region}, -1)
			}
		}
		// The sender clears sleeping and then sends its one wake-up, for which
		// messages like this one may have left no room.
		if m.Kind == msgWake || in.sleeping.Load() == 0 {
			p.host.Ready()
		}
	})
}

// unmap is called once the receiver is off the list.
func (in *receiver) unmap() {
	for _, mem := range in.regions {
		shmem.Unmap(mem)
	}
	shmem.Unmap(in.mem)
}
