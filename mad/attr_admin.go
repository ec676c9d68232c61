package mad

// NodeRecord is what the subnet manager knows of one port of a node, or of a
// switch.
type NodeRecord struct {
	_           struct{}
	LID         uint16
	Info        NodeInfo
	Description NodeDescription
}

func (r *NodeRecord) layout(c *codec) {
	field(c, 0, 16, &r.LID)
	c.nested(32, r.Info.layout)
	c.nested(352, r.Description.layout)
}

// AttrID implements [Attribute].
func (*NodeRecord) AttrID() AttrID { return AttrNodeRecord }

// MarshalBinary implements [Attribute].
func (r *NodeRecord) MarshalBinary() ([]byte, error) { return marshal("NodeRecord", 108, r.layout) }

// UnmarshalBinary implements [Attribute].
func (r *NodeRecord) UnmarshalBinary(b []byte) error {
	return unmarshal("NodeRecord", 108, r.layout, b)
}

// The bits of a ComponentMask that select node records.
const (
	NodeRecordLID             = 1 << 0
	NodeRecordType            = 1 << 4
	NodeRecordNumPorts        = 1 << 5
	NodeRecordSystemImageGUID = 1 << 6
	NodeRecordNodeGUID        = 1 << 7
	NodeRecordPortGUID        = 1 << 8
	NodeRecordDeviceID        = 1 << 10
	NodeRecordLocalPort       = 1 << 12
	NodeRecordVendorID        = 1 << 13
	NodeRecordDescription     = 1 << 14
)

// PathRecord is a path between two ports. A selector says how a query compares
// its value: 0 more, 1 less, 2 exactly, 3 the best there is.
type PathRecord struct {
	_                      struct{}
	ServiceID              uint64
	DGID                   GID
	SGID                   GID
	DLID                   uint16
	SLID                   uint16
	RawTraffic             bool
	FlowLabel              uint32
	HopLimit               uint8
	TrafficClass           uint8
	Reversible             bool
	NumPaths               uint8
	PKey                   uint16
	QoSClass               uint16
	ServiceLevel           uint8
	MTUSelector            uint8
	MTU                    MTU
	RateSelector           uint8
	Rate                   uint8
	PacketLifeTimeSelector uint8
	PacketLifeTime         uint8
	Preference             uint8
}

func (r *PathRecord) layout(c *codec) {
	field(c, 0, 64, &r.ServiceID)
	c.gid(64, &r.DGID)
	c.gid(192, &r.SGID)
	field(c, 320, 16, &r.DLID)
	field(c, 336, 16, &r.SLID)
	c.flag(352, &r.RawTraffic)
	field(c, 356, 20, &r.FlowLabel)
	field(c, 376, 8, &r.HopLimit)
	field(c, 384, 8, &r.TrafficClass)
	c.flag(392, &r.Reversible)
	field(c, 393, 7, &r.NumPaths)
	field(c, 400, 16, &r.PKey)
	field(c, 416, 12, &r.QoSClass)
	field(c, 428, 4, &r.ServiceLevel)
	field(c, 432, 2, &r.MTUSelector)
	field(c, 434, 6, &r.MTU)
	field(c, 440, 2, &r.RateSelector)
	field(c, 442, 6, &r.Rate)
	field(c, 448, 2, &r.PacketLifeTimeSelector)
	field(c, 450, 6, &r.PacketLifeTime)
	field(c, 456, 8, &r.Preference)
}

// AttrID implements [Attribute].
func (*PathRecord) AttrID() AttrID { return AttrPathRecord }

// MarshalBinary implements [Attribute].
func (r *PathRecord) MarshalBinary() ([]byte, error) { return marshal("PathRecord", 64, r.layout) }

// UnmarshalBinary implements [Attribute].
func (r *PathRecord) UnmarshalBinary(b []byte) error { return unmarshal("PathRecord", 64, r.layout, b) }

// The bits of a ComponentMask that select path records. Those of the MTU, the
// rate and the life time include the selector.
const (
	PathRecordServiceID      = 3 << 0
	PathRecordDGID           = 1 << 2
	PathRecordSGID           = 1 << 3
	PathRecordDLID           = 1 << 4
	PathRecordSLID           = 1 << 5
	PathRecordRawTraffic     = 1 << 6
	PathRecordFlowLabel      = 1 << 8
	PathRecordHopLimit       = 1 << 9
	PathRecordTrafficClass   = 1 << 10
	PathRecordReversible     = 1 << 11
	PathRecordNumPaths       = 1 << 12
	PathRecordPKey           = 1 << 13
	PathRecordQoSClass       = 1 << 14
	PathRecordServiceLevel   = 1 << 15
	PathRecordMTU            = 3 << 16
	PathRecordRate           = 3 << 18
	PathRecordPacketLifeTime = 3 << 20
	PathRecordPreference     = 1 << 22
)
