// Package faults is the interface through which tests harm the userspace
// device. The device answers queries for it, but does not list it.
package faults

import (
	"time"

	"github.com/google/uuid"

	"github.com/verbena/verbena/iface"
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
