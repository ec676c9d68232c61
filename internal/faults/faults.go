// Package faults is the interface through which tests harm the userspace
// device. The device answers queries for it, but does not list it.
package faults

import (
	"time"

	"github.com/google/uuid"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/verbs/driver"
)

// Def is the interface.
var Def = iface.Define[Table](uuid.MustParse("c4f7e1b2-58a3-4d69-b0e4-1f92a7d3c586"), "faults", iface.V(1, 0))

// Table holds the calls.
type Table struct {
	_ struct{}
	// Impair sets what happens to the packets that arrive from now on.
	Impair func(Network) `since:"1.0"`
	// Remove makes the device vanish: it sends nothing more, not even an ACK
	// that it owes, and its calls fail with iface.ErrRemoved.
	Remove func() `since:"1.0"`
	// SetShadow declares the memory of a new region to be a copy.
	SetShadow func(mr driver.Handle, shadow Shadow) `since:"1.0"`
}

// Shadow keeps a region in step with memory that the device cannot reach, such as
// that of another process. The device calls Fetch before it reads a part of the
// region, and Store after it has written one.
type Shadow interface {
	Fetch(part []byte)
	Store(part []byte)
}

// Network describes a bad network. The zero value is a good one.
type Network struct {
	Seed uint64
	// The share of packets, from 0 to 1, that is lost, and that arrives twice.
	Loss, Duplication float64
	// Each packet is held for Delay and a random part of Jitter, which reorders.
	Delay, Jitter time.Duration
	// DropNext packets are lost first.
	DropNext int
}
