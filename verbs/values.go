package verbs

import (
	"net/netip"

	"github.com/verbena/verbena/verbs/driver"
)

// The value types that applications share with drivers, and their constants.
//go:generate go run ../internal/rig/reexport Counters DeviceAttr PortAttr GIDEntry QPAttr AttrMask QPType SRQAttr SRQAttrMask MWType Memory SGE Opcode OpTraits WC EventType GRHLen MulticastQPN

// GIDFromAddr returns the GID of an IP address.
func GIDFromAddr(addr netip.Addr) GID { return driver.GIDFromAddr(addr) }

// MTUFor returns the largest MTU of at most n bytes, or 0 if n is below 256.
func MTUFor(n int) MTU { return driver.MTUFor(n) }
