package mad

// The bits of ClassPortInfo.CapabilityMask in performance management.
const (
	PerfCapAllPorts       = 1 << 8  // PortSelect may be AllPorts
	PerfCapExtended       = 1 << 9  // PortCountersExtended is there
	PerfCapExtendedNoIETF = 1 << 10 // so it is, without the unicast and multicast counters
	PerfCapXmitWait       = 1 << 12
	PerfCapQP1Dropped     = 1 << 15
)

// PerfCap2ExtendedErrors is the bit of ClassPortInfo.CapabilityMask2 which says
// that PortCountersExtended has the error counters too.
const PerfCap2ExtendedErrors = 1 << 1

// AllPorts as a PortSelect asks for the sum over a node's ports.
const AllPorts = 0xff

// PortCounters holds the counters that every port has. Each stops at its
// largest value. A Set clears those whose bit is set in CounterSelect, which
// has one for each from SymbolErrors to RcvPackets, or in CounterSelect2.
type PortCounters struct {
	_              struct{}
	PortSelect     uint8
	CounterSelect  uint16
	CounterSelect2 uint8 // bit 0 is XmitWait, and bit 1 QP1Dropped

	SymbolErrors             uint16
	LinkErrorRecoveries      uint8
	LinkDowned               uint8
	RcvErrors                uint16
	RcvRemotePhysicalErrors  uint16
	RcvSwitchRelayErrors     uint16
	XmitDiscards             uint16
	XmitConstraintErrors     uint8
	RcvConstraintErrors      uint8
	LocalLinkIntegrityErrors uint8 // 4 bits
	ExcessiveBufferOverruns  uint8 // 4 bits
	VL15Dropped              uint16
	XmitData                 uint32 // in units of 4 bytes
	RcvData                  uint32 // in units of 4 bytes
	XmitPackets              uint32
	RcvPackets               uint32
	XmitWait                 uint32
	QP1Dropped               uint16
}

func (p *PortCounters) layout(c *codec) {
	field(c, 8, 8, &p.PortSelect)
	field(c, 16, 16, &p.CounterSelect)
	field(c, 144, 8, &p.CounterSelect2)
	field(c, 32, 16, &p.SymbolErrors)
	field(c, 48, 8, &p.LinkErrorRecoveries)
	field(c, 56, 8, &p.LinkDowned)
	field(c, 64, 16, &p.RcvErrors)
	field(c, 80, 16, &p.RcvRemotePhysicalErrors)
	field(c, 96, 16, &p.RcvSwitchRelayErrors)
	field(c, 112, 16, &p.XmitDiscards)
	field(c, 128, 8, &p.XmitConstraintErrors)
	field(c, 136, 8, &p.RcvConstraintErrors)
	field(c, 152, 4, &p.LocalLinkIntegrityErrors)
	field(c, 156, 4, &p.ExcessiveBufferOverruns)
	field(c, 176, 16, &p.VL15Dropped)
	field(c, 192, 32, &p.XmitData)
	field(c, 224, 32, &p.RcvData)
	field(c, 256, 32, &p.XmitPackets)
	field(c, 288, 32, &p.RcvPackets)
	field(c, 320, 32, &p.XmitWait)
	field(c, 160, 16, &p.QP1Dropped)
}

// AttrID implements [Attribute].
func (*PortCounters) AttrID() AttrID { return AttrPortCounters }

// MarshalBinary implements [Attribute].
func (p *PortCounters) MarshalBinary() ([]byte, error) { return marshal("PortCounters", 44, p.layout) }

// UnmarshalBinary implements [Attribute].
func (p *PortCounters) UnmarshalBinary(b []byte) error {
	return unmarshal("PortCounters", 44, p.layout, b)
}

// PortCountersExtended holds the counters of 64 bits. CounterSelect has a bit
// for each from XmitData on, and CounterSelect2 for each from SymbolErrors on.
type PortCountersExtended struct {
	_              struct{}
	PortSelect     uint8
	CounterSelect  uint16
	CounterSelect2 uint32

	XmitData             uint64 // in units of 4 bytes
	RcvData              uint64 // in units of 4 bytes
	XmitPackets          uint64
	RcvPackets           uint64
	UnicastXmitPackets   uint64
	UnicastRcvPackets    uint64
	MulticastXmitPackets uint64
	MulticastRcvPackets  uint64

	// These count only with PerfCap2ExtendedErrors.
	SymbolErrors             uint64
	LinkErrorRecoveries      uint64
	LinkDowned               uint64
	RcvErrors                uint64
	RcvRemotePhysicalErrors  uint64
	RcvSwitchRelayErrors     uint64
	XmitDiscards             uint64
	XmitConstraintErrors     uint64
	RcvConstraintErrors      uint64
	LocalLinkIntegrityErrors uint64
	ExcessiveBufferOverruns  uint64
	VL15Dropped              uint64
	XmitWait                 uint64
	QP1Dropped               uint64
}

func (p *PortCountersExtended) layout(c *codec) {
	field(c, 8, 8, &p.PortSelect)
	field(c, 16, 16, &p.CounterSelect)
	field(c, 32, 32, &p.CounterSelect2)
	field(c, 64, 64, &p.XmitData)
	field(c, 128, 64, &p.RcvData)
	field(c, 192, 64, &p.XmitPackets)
	field(c, 256, 64, &p.RcvPackets)
	field(c, 320, 64, &p.UnicastXmitPackets)
	field(c, 384, 64, &p.UnicastRcvPackets)
	field(c, 448, 64, &p.MulticastXmitPackets)
	field(c, 512, 64, &p.MulticastRcvPackets)
	field(c, 576, 64, &p.SymbolErrors)
	field(c, 640, 64, &p.LinkErrorRecoveries)
	field(c, 704, 64, &p.LinkDowned)
	field(c, 768, 64, &p.RcvErrors)
	field(c, 832, 64, &p.RcvRemotePhysicalErrors)
	field(c, 896, 64, &p.RcvSwitchRelayErrors)
	field(c, 960, 64, &p.XmitDiscards)
	field(c, 1024, 64, &p.XmitConstraintErrors)
	field(c, 1088, 64, &p.RcvConstraintErrors)
	field(c, 1152, 64, &p.LocalLinkIntegrityErrors)
	field(c, 1216, 64, &p.ExcessiveBufferOverruns)
	field(c, 1280, 64, &p.VL15Dropped)
	field(c, 1344, 64, &p.XmitWait)
	field(c, 1408, 64, &p.QP1Dropped)
}

// AttrID implements [Attribute].
func (*PortCountersExtended) AttrID() AttrID { return AttrPortCountersExtended }

// MarshalBinary implements [Attribute].
func (p *PortCountersExtended) MarshalBinary() ([]byte, error) {
	return marshal("PortCountersExtended", 184, p.layout)
}

// UnmarshalBinary implements [Attribute].
func (p *PortCountersExtended) UnmarshalBinary(b []byte) error {
	return unmarshal("PortCountersExtended", 184, p.layout, b)
}
