package driver

import "github.com/verbena/verbena/internal/names"

// OnDemandCaps says what a device can do with memory that is not pinned. The
// zero value means nothing.
type OnDemandCaps struct {
	_ struct{}
	// Supported says that regions may have the right OnDemand.
	Supported bool
	// Implicit says that one such region can cover the whole address space.
	Implicit bool
	// The operations that may use such a region, on each transport.
	RC, UC, UD, XRC OnDemandOps
}

// OnDemandOps is a set of operations that can wait for a page fault.
type OnDemandOps uint32

// The operations.
const (
	OnDemandSend        OnDemandOps = 1 << 0
	OnDemandRecv        OnDemandOps = 1 << 1
	OnDemandWrite       OnDemandOps = 1 << 2
	OnDemandRead        OnDemandOps = 1 << 3
	OnDemandAtomic      OnDemandOps = 1 << 4
	OnDemandSRQRecv     OnDemandOps = 1 << 5
	OnDemandAtomicWrite OnDemandOps = 1 << 7
)

var onDemandNames = map[OnDemandOps]string{
	OnDemandSend: "Send", OnDemandRecv: "Recv", OnDemandWrite: "Write", OnDemandRead: "Read",
	OnDemandAtomic: "Atomic", OnDemandSRQRecv: "SRQRecv", OnDemandAtomicWrite: "AtomicWrite",
}

func (o OnDemandOps) String() string { return names.Mask(o, onDemandNames) }
