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

import "github.com/verbena/verbena/verbs/driver"

// Shared is what the lanes of a device have in common. It is safe for concurrent use.
type Shared struct {
	// MTU is the port's.
	MTU  driver.MTU
	keys Table[grant]
	srqs Table[SRQ] // those of XRC, which requests name
}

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
