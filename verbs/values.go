package verbs

import (
	"net/netip"

	"github.com/verbena/verbena/verbs/driver"
)

// The value types that applications share with drivers. Their constants are in
// constants.go.

// Access is a set of rights to memory, such as LocalWrite|RemoteRead.
type Access = driver.Access

// AHAttr is the path to a remote port, which [QP.PathTo] makes.
// See [driver.AHAttr] for its fields.
type AHAttr = driver.AHAttr

// AtomicCap says against whom the device's atomic operations are atomic.
type AtomicCap = driver.AtomicCap

// AttrMask says which fields of a [QPAttr] to set.
type AttrMask = driver.AttrMask

// Counters holds a port's counters by name.
type Counters = driver.Counters

// DeviceAttr holds a device's identity, capabilities and limits.
// See [driver.DeviceAttr] for its fields.
type DeviceAttr = driver.DeviceAttr

// DeviceCaps is the device capability mask.
type DeviceCaps = driver.DeviceCaps

// EventType says what an [Event] is about.
type EventType = driver.EventType

// Features says what works that the specification's own attributes do not tell.
type Features = driver.Features

// GID is the global address of a port: on RoCE, an IP address.
// See [driver.GID] for its methods.
type GID = driver.GID

// GIDEntry is one entry of a port's GID table.
// See [driver.GIDEntry] for its fields.
type GIDEntry = driver.GIDEntry

// GIDType says which protocol a GID is used with.
type GIDType = driver.GIDType

// GUID is the 64-bit identity of a node or a port.
type GUID = driver.GUID

// LinkLayer is the kind of network that a port is on.
type LinkLayer = driver.LinkLayer

// LinkSpeed is the speed of one lane, encoded.
type LinkSpeed = driver.LinkSpeed

// LinkWidth is the number of lanes of a link, encoded.
type LinkWidth = driver.LinkWidth

// MigrationState is the state of automatic path migration.
type MigrationState = driver.MigrationState

// MTU is the largest payload of a packet, encoded.
// See [driver.MTU] for its methods.
type MTU = driver.MTU

// MWType is the type of a memory window.
type MWType = driver.MWType

// Opcode is the operation of a [SendWR], such as OpSend.
type Opcode = driver.Opcode

// OpcodeSet is a set of opcodes.
// See [driver.OpcodeSet] for its methods.
type OpcodeSet = driver.OpcodeSet

// PhysicalState is the state of a port's link.
type PhysicalState = driver.PhysicalState

// PortAttr describes a port.
// See [driver.PortAttr] for its fields.
type PortAttr = driver.PortAttr

// PortCaps is the port capability mask.
type PortCaps = driver.PortCaps

// PortCaps2 is the second port capability mask.
type PortCaps2 = driver.PortCaps2

// PortState is the logical state of a port.
type PortState = driver.PortState

// QPAttr holds the attributes of a QP, for [QP.Modify] and [QP.Query].
// See [driver.QPAttr] for its fields.
type QPAttr = driver.QPAttr

// QPCap holds the sizes of a QP's queues.
// See [driver.QPCap] for its fields.
type QPCap = driver.QPCap

// QPState is the state of a QP.
type QPState = driver.QPState

// QPType is the transport service of a QP: RC, UC or UD.
type QPType = driver.QPType

// SGE is one piece of a request's local memory, which [MR.Slice] makes.
// See [driver.SGE] for its fields.
type SGE = driver.SGE

// SRQAttr holds the attributes of an SRQ.
// See [driver.SRQAttr] for its fields.
type SRQAttr = driver.SRQAttr

// SRQAttrMask says which fields of an [SRQAttr] to set.
type SRQAttrMask = driver.SRQAttrMask

// Status is the outcome of a request, and an error.
type Status = driver.Status

// WC is a work completion: the ID of a request, its Status, and the Len of
// what arrived. Its Err method returns nil for success.
// See [driver.WC] for its fields.
type WC = driver.WC

// WCFlags says which fields of a [WC] are set.
type WCFlags = driver.WCFlags

// WCOpcode is the operation that completed.
type WCOpcode = driver.WCOpcode

// GIDFromAddr returns the GID of an IP address.
func GIDFromAddr(addr netip.Addr) GID { return driver.GIDFromAddr(addr) }

// MTUFor returns the largest MTU of at most n bytes, or 0 if n is below 256.
func MTUFor(n int) MTU { return driver.MTUFor(n) }
