// Package share lets the devices of one user have one IP address and UDP port, in any
// number of processes and with no daemon.
//
// The sockets of an address form an SO_REUSEPORT group. Its BPF program gives each
// packet to the socket whose index is the slot in the packet's QP number. Every member
// reads socket 0, which is that of QP 1, and the sockets of its own slots.
//
// When a socket closes, the kernel moves the last one to its index. So a member that
// holds a socket also holds all below it. A death then closes only sockets above those
// of every survivor: no index moves, and nothing needs repair.
//
// A slot is claimed as an abstract Unix name, which ends with its process. Through
// that name others ask for the member's sockets, and pass it messages.
//
//	member, err := share.Join(ctx, share.Config{Addr: addr, Receive: receive})
//	slot, err := member.Claim(ctx) // one more
//	fd := member.Socket(slot)
//
// Only Linux can do this. Elsewhere Join fails with errors.ErrUnsupported.
package share

import (
	"errors"
	"net/netip"
)

// Config describes a member.
type Config struct {
	// Addr has no zone.
	Addr netip.AddrPort
	// Scope is the index of the interface of a link-local address, and otherwise 0.
	Scope int
	// Private makes a group that nobody else can join. Join then fails if the port is
	// taken, and never waits.
	Private bool
	// Receive is given the messages of other members, from any goroutine.
	Receive func(message []byte)
}

var (
	// ErrStopped means that a process which has to take part does not answer.
	ErrStopped = errors.New("it does not answer, and may be stopped")
	// ErrFull means that every slot is taken.
	ErrFull = errors.New("all 1,023 lanes of the address are in use")
)

// maxMessage is the most bytes that Send takes.
const maxMessage = 1024
