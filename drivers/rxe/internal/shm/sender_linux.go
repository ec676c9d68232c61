package shm

import (
	"errors"
	"maps"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/verbena/verbena/drivers/rxe/internal/dma"
	"github.com/verbena/verbena/drivers/rxe/internal/link"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/internal/shmem"
)

// Sender is a ring that leads to another device. It is a link.Local.
type Sender struct {
	writer
	paths   *Paths
	peer    netip.AddrPort
	control *control
	dirty   bool            // it is in paths.unflushed
	mapped  map[uint64]bool // the regions offered, and whether the peer has answered
	owed    []uint64        // regions that the peer has yet to be told to unmap
}

// Dial opens a ring to the device at an address, if that is on this host and has
// none yet. The caller does not hold the host's lock.
func (p *Paths) Dial(peer netip.AddrPort) {
	if p == nil {
		return
	}
	p.dialing.Lock()
	defer p.dialing.Unlock()
	maps.DeleteFunc(p.silent, func(_ netip.AddrPort, since time.Time) bool { return time.Since(since) > greetingWait })
	_, silent := p.silent[peer]
	needed := false
	p.locked(func() {
		if s := p.senders[peer]; s != nil && s.control.hungUp() {
			s.lose() // another device may have the address by now
		}
		needed = p.senders[peer] == nil && len(p.senders) < maxPeers
	})
	if silent || !needed {
		return
	}
	s, err := p.greet(peer)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		p.silent[peer] = time.Now()
	}
	if err == nil && !p.locked(func() {
		p.senders[peer] = s
		p.running.Go(s.follow)
	}) {
		s.control.close()
		shmem.Unmap(s.mem)
	}
}

func (p *Paths) greet(peer netip.AddrPort) (*Sender, error) {
	name := socketName(peer)
	conn, err := net.DialUnix(name.Net, nil, name)
	if err != nil {
		return nil, err
	}
	c, err := newControl(conn)
	if err != nil {
		return nil, err
	}
	mem, fd, err := shmem.New("verbena-ring", ringLen)
	if err != nil {
		c.close()
		return nil, err
	}
	defer closeFD(fd)
	if err = c.send(message{Kind: msgHello, Addr: p.host.Addr.Addr().As16(), Port: uint32(p.host.Addr.Port())}, fd); err == nil {
		var stray int
		_, stray, err = c.receiveWithin(greetingWait)
		closeFD(stray)
	}
	if err != nil {
		c.close()
		shmem.Unmap(mem)
		return nil, err
	}
	return &Sender{writer: writer{ring: newRing(mem), loans: make([]loan, 0, 256)}, paths: p, peer: peer, control: c, mapped: map[uint64]bool{}}, nil
}

// To returns the ring to a device, or nil.
func (p *Paths) To(peer netip.AddrPort) link.Local {
	if p == nil || p.senders[peer] == nil {
		return nil
	}
	return p.senders[peer]
}

// follow reads the receiver's answers until it goes away.
func (s *Sender) follow() {
	for {
		m, fd, err := s.control.receive()
		closeFD(fd)
		if err != nil {
			s.paths.locked(s.lose)
			return
		}
		s.paths.locked(func() {
			if _, offered := s.mapped[m.Region]; offered && m.Kind == msgShared {
				s.mapped[m.Region] = true
			}
			s.settle() // an answer means that the socket has room
		})
	}
}

func (s *Sender) lose() {
	if s.mem != nil {
		s.paths.host.Drain() // its last ACKs may still be on their way
		s.close()
	}
}

func (s *Sender) close() {
	p := s.paths
	s.recall(func(loan) bool { return true })
	delete(p.senders, s.peer)
	p.host.Lost(s.peer) // nothing uses s after this
	p.overflows += s.overflows
	s.control.close()
	shmem.Unmap(s.mem)
	s.writer, s.owed = writer{}, nil
}

func (s *Sender) touch() {
	if !s.dirty {
		s.dirty, s.paths.unflushed = true, append(s.paths.unflushed, s)
	}
}

func (s *Sender) flush() {
	s.dirty = false
	s.publish()
	s.wake()
}

func (s *Sender) wake() {
	if s.published && s.sleeping.Load() != 0 && s.sleeping.Swap(0) != 0 {
		s.control.wake()
	}
	s.published = false
}

// Send implements link.Link.
func (s *Sender) Send(_ *link.Route, h *wire.Header, payload []byte) {
	s.touch()
	length := h.Len(len(payload))
	var body []byte
	if len(payload) < alignFrom && s.used+word+length <= s.limit {
		body = s.extend(recordPacket, length)
	} else if body = s.reservePacket(h, len(payload)); body == nil {
		return
	}
	dma.Copy(h.Encode(body, len(payload)), payload)
	if s.published {
		s.wake() // for an earlier frame, which this packet has ended
	}
}

// SendTrain implements link.Local.
func (s *Sender) SendTrain(h *wire.Header, train []byte) {
	s.touch()
	if body := s.reserve(recordTrain, h.Len(len(train)), 0); body != nil {
		copy(h.Encode(body, len(train)), train)
	} else {
		s.overflows++
	}
	s.wake()
}

// CanLend implements link.Local.
func (s *Sender) CanLend(region *link.Region) bool {
	mapped, offered := s.mapped[region.ID]
	if !offered && s.settle() && s.control.send(message{Kind: msgShare, Region: region.ID, Offset: region.Offset, Length: int64(len(region.Mem))}, region.FD) == nil {
		s.mapped[region.ID] = false
	}
	return mapped
}

// Lend implements link.Local.
func (s *Sender) Lend(h *wire.Header, lender uint32, region *link.Region, data []byte) {
	s.touch()
	s.paths.loans++
	s.lend(h, lender, region, data)
}

// Recall implements link.Local.
func (s *Sender) Recall(lender uint32) { s.recall(func(l loan) bool { return l.lender == lender }) }

func (s *Sender) unshare(region *link.Region) {
	if _, offered := s.mapped[region.ID]; offered {
		s.recall(func(l loan) bool { return l.region == region })
		delete(s.mapped, region.ID)
		s.owed = append(s.owed, region.ID)
		s.settle()
	}
}

// settle sends the notices that are owed, and reports whether all have gone.
func (s *Sender) settle() bool {
	for len(s.owed) > 0 && s.control.send(message{Kind: msgUnshare, Region: s.owed[0]}, -1) == nil {
		s.owed = s.owed[1:]
	}
	return len(s.owed) == 0
}
