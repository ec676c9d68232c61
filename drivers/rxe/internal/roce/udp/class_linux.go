package udp

import "golang.org/x/sys/unix"

// A link asks for the traffic class of what arrives, to see ECN marks. That adds a
// twentieth to the latency of a short message, and a packet that is not ECN-capable is
// never marked. So in a long run of such short packets it asks only now and then.
const (
	shortDatagram = 256 // bytes; a management datagram is longer
	plainRun      = 1024
	classSamples  = 16 // in each further plainRun
	ecnBits       = 3
)

// classes is whether a socket reports traffic classes.
type classes struct {
	reported bool
	always   bool
	plain    uint // short datagrams in a row that showed no ECN bits
}

// reportClasses may fail, and then no ECN mark is seen.
func (s *socket) reportClasses(report bool) {
	level, option, value := unix.IPPROTO_IPV6, unix.IPV6_RECVTCLASS, 0
	if s.is4 {
		level, option = unix.IPPROTO_IP, unix.IP_RECVTOS
	}
	if report {
		value = 1
	}
	_ = s.fd.set(level, option, value)
	s.classes.reported = report
}

// noteClass is called for each datagram.
func (s *socket) noteClass(d *datagram) {
	c := &s.classes
	c.plain++
	if len(d.data) > shortDatagram || d.trafficClass&ecnBits != 0 || c.always {
		c.plain = 0
	}
	if report := c.plain < plainRun || c.plain%plainRun < classSamples; report != c.reported {
		s.reportClasses(report)
	}
}
