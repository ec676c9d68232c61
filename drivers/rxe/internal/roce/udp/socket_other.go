//go:build !linux

package udp

import (
	"bytes"
	"errors"
	"net"
	"net/netip"
	"sync/atomic"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

// HasMulticast reports whether Open takes the address of a group.
func HasMulticast(*Config) bool { return false }

// SafeSegmentation returns where a device at that address can send batches.
func SafeSegmentation(netip.Addr) Segmentation { return SegmentNone }

// socket is plain UDP, one packet at a time. It cannot predict the IPv4 ID, so
// only another userspace device accepts its ICRC.
type socket struct {
	conn          *net.UDPConn
	own           source
	receiveBuffer int
	ready         func()
	arrived       chan datagram
	armed         atomic.Bool
	overflows     atomic.Uint64
	stopped       chan struct{}
	polled        []datagram
}

// source is the socket itself: all packets leave from the device's port.
type source struct{ addr netip.AddrPort }

func openSocket(config *Config) (*socket, error) {
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(config.Addr))
	if err != nil {
		return nil, err
	}
	s := &socket{
		conn: conn, receiveBuffer: min(config.ReceiveBuffer, 256<<10), ready: config.Ready,
		arrived: make(chan datagram, 4096), stopped: make(chan struct{}),
	}
	s.own.addr = netip.AddrPortFrom(config.Addr.Addr().WithZone(""), config.Addr.Port())
	_ = conn.SetReadBuffer(s.receiveBuffer) // with less, flow control adapts
	go s.read()
	return s, nil
}

func (s *socket) read() {
	defer close(s.stopped)
	buf := make([]byte, 1<<16)
	for {
		n, from, err := s.conn.ReadFromUDPAddrPort(buf)
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			continue // Windows reports ICMP errors here
		}
		select {
		case s.arrived <- datagram{data: bytes.Clone(buf[:n]), size: n, from: netip.AddrPortFrom(from.Addr().WithZone(""), from.Port())}:
		default:
			s.overflows.Add(1)
		}
		if s.armed.Swap(false) {
			go s.ready()
		}
	}
}

func (s *socket) arm(*source) {
	s.armed.Store(true)
	if len(s.arrived) > 0 && s.armed.Swap(false) {
		go s.ready()
	}
}

func (s *socket) disarm() { s.armed.Store(false) }

func (s *socket) receive() []datagram {
	s.polled = s.polled[:0]
	for len(s.polled) < maxSegments && len(s.arrived) > 0 {
		s.polled = append(s.polled, <-s.arrived)
	}
	return s.polled
}

func (s *socket) send(data []byte, batches []batch) (int, refusal) {
	b := &batches[0]
	if _, err := s.conn.WriteToUDPAddrPort(data[b.start:b.end], b.route.To); err != nil {
		return 0, undeliverable
	}
	return 1, 0
}

func (s *socket) close() <-chan struct{} {
	_ = s.conn.Close() // it holds nothing that could be lost
	return s.stopped
}

func (s *socket) sourceFor(*wire.Route, int) *source { return &s.own }
func (s *socket) label(*wire.Route) uint32           { return 0 }
func (s *socket) backlog(netip.AddrPort) (int, int)  { return 0, 0 }
func (s *socket) canSegment() bool                   { return false }
func (s *socket) reportBounces(bool) bool            { return false }
func (s *socket) wantIPHeader()                      {}
func (s *socket) addCounters(c driver.Counters)      { c["drop_socket_overflow"] += s.overflows.Load() }
