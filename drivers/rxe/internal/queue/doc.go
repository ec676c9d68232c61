// Package queue holds what both paths of the userspace device work on: send,
// receive, shared and completion queues, memory keys, and the state of a QP.
//
// A path (package roce or shm) only carries requests. It takes them from
// [QP.NextRequest], gives them to the peer's [QP.Execute], and reports back
// through [QP.Acknowledge], [QP.PlaceResponse] and [QP.FailRequest]. So every
// check, error and completion is the same on both. Both also count in PSNs, which
// lets a QP change its path in mid-message.
//
// The package does no I/O and starts no goroutine. A [Group] and its QPs and CQs
// are guarded by their lane's lock. What lanes share says what guards it.
package queue

import (
	"sync/atomic"

	"github.com/verbena/verbena/verbs/driver"
)

// Shared is what the lanes of a device have in common. It is safe for concurrent use.
type Shared struct {
	mtu  atomic.Uint32 // nothing else changes with it
	keys Table[grant]
	srqs Table[SRQ] // those of XRC, which requests name
}

// MTU returns the port's.
func (s *Shared) MTU() driver.MTU { return driver.MTU(s.mtu.Load()) }

// SetMTU sets the port's. QPs keep theirs until they are modified.
func (s *Shared) SetMTU(mtu driver.MTU) { s.mtu.Store(uint32(mtu)) }

// Group is the queues of one lane.
type Group struct {
	*Shared
	Count Counters
	// Notified is set when a CQ gives a notification.
	Notified bool

	overrun []*QP // that have lost a completion, and have yet to fail
	pieces  [MaxSGE]Piece
	word    [8]byte
}
