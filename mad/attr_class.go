package mad

// ClassPortInfo tells what the agent of a class can do, and where it wants
// requests and traps to go.
type ClassPortInfo struct {
	_               struct{}
	BaseVersion     uint8
	ClassVersion    uint8
	CapabilityMask  uint16 // bits 8 to 15 are the class's own
	CapabilityMask2 uint32
	RespTimeValue   uint8

	RedirectGID          GID
	RedirectTrafficClass uint8
	RedirectServiceLevel uint8
	RedirectFlowLabel    uint32
	RedirectLID          uint16
	RedirectPKey         uint16
	RedirectQPN          uint32
	RedirectQKey         uint32

	TrapGID          GID
	TrapTrafficClass uint8
	TrapServiceLevel uint8
	TrapFlowLabel    uint32
	TrapLID          uint16
	TrapPKey         uint16
	TrapHopLimit     uint8
	TrapQPN          uint32
	TrapQKey         uint32
}

func (i *ClassPortInfo) layout(c *codec) {
	field(c, 0, 8, &i.BaseVersion)
	field(c, 8, 8, &i.ClassVersion)
	field(c, 16, 16, &i.CapabilityMask)
	field(c, 32, 27, &i.CapabilityMask2)
	field(c, 59, 5, &i.RespTimeValue)
	c.gid(64, &i.RedirectGID)
	field(c, 192, 8, &i.RedirectTrafficClass)
	field(c, 200, 4, &i.RedirectServiceLevel)
	field(c, 204, 20, &i.RedirectFlowLabel)
	field(c, 224, 16, &i.RedirectLID)
	field(c, 240, 16, &i.RedirectPKey)
	field(c, 264, 24, &i.RedirectQPN)
	field(c, 288, 32, &i.RedirectQKey)
	c.gid(320, &i.TrapGID)
	field(c, 448, 8, &i.TrapTrafficClass)
	field(c, 456, 4, &i.TrapServiceLevel)
	field(c, 460, 20, &i.TrapFlowLabel)
	field(c, 480, 16, &i.TrapLID)
	field(c, 496, 16, &i.TrapPKey)
	field(c, 512, 8, &i.TrapHopLimit)
	field(c, 520, 24, &i.TrapQPN)
	field(c, 544, 32, &i.TrapQKey)
}

// AttrID implements [Attribute].
func (*ClassPortInfo) AttrID() AttrID { return AttrClassPortInfo }

// MarshalBinary implements [Attribute].
func (i *ClassPortInfo) MarshalBinary() ([]byte, error) {
	return marshal("ClassPortInfo", 72, i.layout)
}

// UnmarshalBinary implements [Attribute].
func (i *ClassPortInfo) UnmarshalBinary(b []byte) error {
	return unmarshal("ClassPortInfo", 72, i.layout, b)
}
