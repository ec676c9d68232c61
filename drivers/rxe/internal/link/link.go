// Package link is what the transport and the things that carry its packets know
// of each other.
package link

import (
	"net/netip"
	"sync/atomic"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
)

// Route says where a packet goes, and how.
type Route struct {
	To                     netip.AddrPort
	TrafficClass, HopLimit uint8
}

// Link carries packets away. Like a network it never refuses one, and may lose it.
type Link interface {
	// Send copies a packet. It leaves when the link's owner flushes it, or sooner.
	Send(route *Route, h *wire.Header, payload []byte)
}

// Local is a link to a device on this host. One of its packets may stand for a
// run of packets of one message: the payload is then several MTUs long, and takes
// a PSN for each, so the sequence is the same as on any other link.
type Local interface {
	Link
	// SendTrain is Send for a train, whose first message has the header h.
	SendTrain(h *wire.Header, train []byte)
	// CanLend reports whether the peer has mapped the region. If it has not, it
	// is asked to.
	CanLend(region *Region) bool
	// Lend adds a packet whose payload the peer copies straight from data, a part
	// of a region for which CanLend is true.
	Lend(h *wire.Header, lender uint32, region *Region, data []byte)
	// Recall loses every packet that this lender lent and the peer has not yet
	// copied, so that the memory can be reused.
	Recall(lender uint32)
}

// The sizes of payloads on a Local link. All are multiples of every MTU.
const (
	MaxCopiedRun = 16 << 10
	MinLentRun   = 8 << 10
	MaxLentRun   = 128 << 10
)

// Region is registered memory that another process can map.
type Region struct {
	ID     uint64 // never used again on this device
	FD     int
	Offset int64
	Mem    []byte
}

// Packet is a packet that has arrived. Its payload is valid only during the call
// that it is passed to.
type Packet struct {
	wire.Header
	wire.Envelope
	Payload []byte
	// Local is set if the packet came over a Local link, and so may be a run.
	Local bool
	// Train is set if the payload is a train of messages.
	Train bool
	// Loan is the state of a lent payload, and otherwise nil.
	Loan *atomic.Uint32
}

// The states of a loan.
const (
	LoanOffered uint32 = iota
	LoanInUse
	LoanReturned
	LoanRecalled
)

// Recalled reports whether the sender took the payload back while it was being
// copied. What was copied is then worthless, and the packet counts as lost.
func (p *Packet) Recalled() bool { return p.Loan != nil && p.Loan.Load() != LoanInUse }

// Receiver is given what arrives on a link.
type Receiver interface {
	Receive(p *Packet)
}
