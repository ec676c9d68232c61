package mad

import verbs "github.com/verbena/verbena/verbs/driver"

// PortInfo is the state and the settings of a port. The modifier is the port's
// number. On a switch, the addresses, the key and the capabilities are port 0's.
// Numbers are encoded as the specification has them.
type PortInfo struct {
	_                            struct{}
	MKey                         uint64
	GIDPrefix                    uint64
	LID                          uint16
	SMLID                        uint16
	CapabilityMask               CapabilityMask
	DiagCode                     uint16
	MKeyLeasePeriod              uint16 // seconds
	LocalPort                    uint8  // by which the request came in
	LinkWidthEnabled             WidthMask
	LinkWidthSupported           WidthMask
	LinkWidthActive              LinkWidth
	LinkSpeedSupported           SpeedMask
	State                        PortState
	PhysicalState                PhysicalState
	LinkDownDefaultState         PhysicalState
	MKeyProtectBits              uint8
	LMC                          uint8
	LinkSpeedActive              SpeedMask // see the method Speed
	LinkSpeedEnabled             SpeedMask
	NeighborMTU                  MTU
	SMServiceLevel               uint8
	VLCap                        uint8
	InitType                     uint8
	VLHighLimit                  uint8
	VLArbitrationHighCap         uint8
	VLArbitrationLowCap          uint8
	InitTypeReply                uint8
	MTUCap                       MTU
	VLStallCount                 uint8
	HOQLife                      uint8
	OperationalVLs               uint8
	PartitionEnforcementInbound  bool
	PartitionEnforcementOutbound bool
	FilterRawInbound             bool
	FilterRawOutbound            bool
	MKeyViolations               uint16
	PKeyViolations               uint16
	QKeyViolations               uint16
	GUIDCap                      uint8
	ClientReregister             bool
	MulticastPKeyTrapSuppression uint8
	SubnetTimeout                uint8
	RespTimeValue                uint8
	LocalPhyErrors               uint8
	OverrunErrors                uint8
	MaxCreditHint                uint16
	LinkSpeedExt2Active          Ext2SpeedMask
	LinkSpeedExt2Supported       Ext2SpeedMask
	LinkSpeedExt2Enabled         Ext2SpeedMask
	LinkRoundTripLatency         uint32
	CapabilityMask2              PortCaps2 // counts if CapabilityMask has CapCapabilityMask2
	LinkSpeedExtActive           ExtSpeedMask
	LinkSpeedExtSupported        ExtSpeedMask
	LinkSpeedExtEnabled          ExtSpeedMask
}

func (p *PortInfo) layout(c *codec) {
	field(c, 0, 64, &p.MKey)
	field(c, 64, 64, &p.GIDPrefix)
	field(c, 128, 16, &p.LID)
	field(c, 144, 16, &p.SMLID)
	field(c, 160, 32, &p.CapabilityMask)
	field(c, 192, 16, &p.DiagCode)
	field(c, 208, 16, &p.MKeyLeasePeriod)
	field(c, 224, 8, &p.LocalPort)
	field(c, 232, 8, &p.LinkWidthEnabled)
	field(c, 240, 8, &p.LinkWidthSupported)
	field(c, 248, 8, &p.LinkWidthActive)
	field(c, 256, 4, &p.LinkSpeedSupported)
	field(c, 260, 4, &p.State)
	field(c, 264, 4, &p.PhysicalState)
	field(c, 268, 4, &p.LinkDownDefaultState)
	field(c, 272, 2, &p.MKeyProtectBits)
	field(c, 277, 3, &p.LMC)
	field(c, 280, 4, &p.LinkSpeedActive)
	field(c, 284, 4, &p.LinkSpeedEnabled)
	field(c, 288, 4, &p.NeighborMTU)
	field(c, 292, 4, &p.SMServiceLevel)
	field(c, 296, 4, &p.VLCap)
	field(c, 300, 4, &p.InitType)
	field(c, 304, 8, &p.VLHighLimit)
	field(c, 312, 8, &p.VLArbitrationHighCap)
	field(c, 320, 8, &p.VLArbitrationLowCap)
	field(c, 328, 4, &p.InitTypeReply)
	field(c, 332, 4, &p.MTUCap)
	field(c, 336, 3, &p.VLStallCount)
	field(c, 339, 5, &p.HOQLife)
	field(c, 344, 4, &p.OperationalVLs)
	c.flag(348, &p.PartitionEnforcementInbound)
	c.flag(349, &p.PartitionEnforcementOutbound)
	c.flag(350, &p.FilterRawInbound)
	c.flag(351, &p.FilterRawOutbound)
	field(c, 352, 16, &p.MKeyViolations)
	field(c, 368, 16, &p.PKeyViolations)
	field(c, 384, 16, &p.QKeyViolations)
	field(c, 400, 8, &p.GUIDCap)
	c.flag(408, &p.ClientReregister)
	field(c, 409, 2, &p.MulticastPKeyTrapSuppression)
	field(c, 411, 5, &p.SubnetTimeout)
	field(c, 419, 5, &p.RespTimeValue)
	field(c, 424, 4, &p.LocalPhyErrors)
	field(c, 428, 4, &p.OverrunErrors)
	field(c, 432, 16, &p.MaxCreditHint)
	field(c, 449, 2, &p.LinkSpeedExt2Active)
	field(c, 451, 2, &p.LinkSpeedExt2Supported)
	field(c, 453, 3, &p.LinkSpeedExt2Enabled)
	field(c, 456, 24, &p.LinkRoundTripLatency)
	field(c, 480, 16, &p.CapabilityMask2)
	field(c, 496, 4, &p.LinkSpeedExtActive)
	field(c, 500, 4, &p.LinkSpeedExtSupported)
	field(c, 507, 5, &p.LinkSpeedExtEnabled)
}

// AttrID implements [Attribute].
func (*PortInfo) AttrID() AttrID { return AttrPortInfo }

// MarshalBinary implements [Attribute].
func (p *PortInfo) MarshalBinary() ([]byte, error) { return marshal("PortInfo", 64, p.layout) }

// UnmarshalBinary implements [Attribute].
func (p *PortInfo) UnmarshalBinary(b []byte) error { return unmarshal("PortInfo", 64, p.layout, b) }

// Speed returns the speed of the link's lanes, or 0 if it has none that is
// known. Three fields have a say in it, and the capabilities tell which: those
// of port0 on a switch, and for any other node, with port0 nil, of p itself.
// FDR10 is one vendor's, and shows here as QDR.
func (p *PortInfo) Speed(port0 *PortInfo) LinkSpeed {
	if port0 == nil {
		port0 = p
	}
	extended := port0.CapabilityMask&CapExtendedSpeeds != 0
	extended2 := port0.CapabilityMask&CapCapabilityMask2 != 0 && port0.CapabilityMask2&verbs.PortCap2ExtendedSpeeds2 != 0
	switch {
	case extended && extended2 && p.LinkSpeedExt2Active != 0:
		return ext2Speeds[p.LinkSpeedExt2Active]
	case extended && p.LinkSpeedExtActive != 0:
		return extSpeeds[p.LinkSpeedExtActive]
	}
	return speeds[p.LinkSpeedActive]
}
