package mad

import (
	"bytes"
	"fmt"

	"github.com/verbena/verbena/internal/names"
)

// NodeType is the kind of a node.
type NodeType uint8

// The kinds of node.
const (
	NodeCA     NodeType = 1
	NodeSwitch NodeType = 2
	NodeRouter NodeType = 3
)

var nodeTypeNames = map[NodeType]string{NodeCA: "CA", NodeSwitch: "Switch", NodeRouter: "Router"}

func (t NodeType) String() string { return names.Of(t, "NodeType", nodeTypeNames) }

// NodeInfo identifies a node, and the port by which the request came in.
type NodeInfo struct {
	_               struct{}
	BaseVersion     uint8
	ClassVersion    uint8
	Type            NodeType
	NumPorts        uint8 // without a switch's port 0
	SystemImageGUID GUID
	NodeGUID        GUID
	PortGUID        GUID
	PartitionCap    uint16
	DeviceID        uint16
	Revision        uint32
	LocalPort       uint8
	VendorID        uint32
}

func (n *NodeInfo) layout(c *codec) {
	field(c, 0, 8, &n.BaseVersion)
	field(c, 8, 8, &n.ClassVersion)
	field(c, 16, 8, &n.Type)
	field(c, 24, 8, &n.NumPorts)
	field(c, 32, 64, &n.SystemImageGUID)
	field(c, 96, 64, &n.NodeGUID)
	field(c, 160, 64, &n.PortGUID)
	field(c, 224, 16, &n.PartitionCap)
	field(c, 240, 16, &n.DeviceID)
	field(c, 256, 32, &n.Revision)
	field(c, 288, 8, &n.LocalPort)
	field(c, 296, 24, &n.VendorID)
}

// AttrID implements [Attribute].
func (*NodeInfo) AttrID() AttrID { return AttrNodeInfo }

// MarshalBinary implements [Attribute].
func (n *NodeInfo) MarshalBinary() ([]byte, error) { return marshal("NodeInfo", 40, n.layout) }

// UnmarshalBinary implements [Attribute].
func (n *NodeInfo) UnmarshalBinary(b []byte) error { return unmarshal("NodeInfo", 40, n.layout, b) }

// NodeDescription is a node's name for itself, of up to 64 bytes. Whoever
// controls the node chose them: they need not be UTF-8, and may be control
// characters.
type NodeDescription string

const descriptionSize = 64

func (d *NodeDescription) layout(c *codec) {
	switch {
	case !c.write:
		text, _, _ := bytes.Cut(c.b[:descriptionSize], []byte{0})
		*d = NodeDescription(text)
	case len(*d) > descriptionSize:
		c.err = fmt.Errorf("the description has %d bytes, and the limit is %d", len(*d), descriptionSize)
	default:
		copy(c.b, *d)
	}
}

// AttrID implements [Attribute].
func (*NodeDescription) AttrID() AttrID { return AttrNodeDescription }

// MarshalBinary implements [Attribute].
func (d *NodeDescription) MarshalBinary() ([]byte, error) {
	return marshal("NodeDescription", descriptionSize, d.layout)
}

// UnmarshalBinary implements [Attribute].
func (d *NodeDescription) UnmarshalBinary(b []byte) error {
	return unmarshal("NodeDescription", descriptionSize, d.layout, b)
}

// SwitchInfo describes a switch's tables and abilities.
type SwitchInfo struct {
	_                              struct{}
	LinearFDBCap                   uint16
	RandomFDBCap                   uint16
	MulticastFDBCap                uint16
	LinearFDBTop                   uint16
	DefaultPort                    uint8
	DefaultMulticastPrimaryPort    uint8
	DefaultMulticastNotPrimaryPort uint8
	LifeTimeValue                  uint8
	PortStateChange                bool
	OptimizedSLToVLMapping         uint8
	LIDsPerPort                    uint16
	PartitionEnforcementCap        uint16
	InboundEnforcementCap          bool
	OutboundEnforcementCap         bool
	FilterRawInboundCap            bool
	FilterRawOutboundCap           bool
	EnhancedPort0                  bool
	MulticastFDBTop                uint16
}

func (s *SwitchInfo) layout(c *codec) {
	field(c, 0, 16, &s.LinearFDBCap)
	field(c, 16, 16, &s.RandomFDBCap)
	field(c, 32, 16, &s.MulticastFDBCap)
	field(c, 48, 16, &s.LinearFDBTop)
	field(c, 64, 8, &s.DefaultPort)
	field(c, 72, 8, &s.DefaultMulticastPrimaryPort)
	field(c, 80, 8, &s.DefaultMulticastNotPrimaryPort)
	field(c, 88, 5, &s.LifeTimeValue)
	c.flag(93, &s.PortStateChange)
	field(c, 94, 2, &s.OptimizedSLToVLMapping)
	field(c, 96, 16, &s.LIDsPerPort)
	field(c, 112, 16, &s.PartitionEnforcementCap)
	c.flag(128, &s.InboundEnforcementCap)
	c.flag(129, &s.OutboundEnforcementCap)
	c.flag(130, &s.FilterRawInboundCap)
	c.flag(131, &s.FilterRawOutboundCap)
	c.flag(132, &s.EnhancedPort0)
	field(c, 144, 16, &s.MulticastFDBTop)
}

// AttrID implements [Attribute].
func (*SwitchInfo) AttrID() AttrID { return AttrSwitchInfo }

// MarshalBinary implements [Attribute].
func (s *SwitchInfo) MarshalBinary() ([]byte, error) { return marshal("SwitchInfo", 20, s.layout) }

// UnmarshalBinary implements [Attribute].
func (s *SwitchInfo) UnmarshalBinary(b []byte) error { return unmarshal("SwitchInfo", 20, s.layout, b) }
