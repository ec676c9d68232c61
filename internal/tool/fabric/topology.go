package fabric

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/verbena/verbena/mad"
)

// FormatVersion is that of the topologies and counter reports written here.
const FormatVersion = 1

// maxNodes is more than a subnet has LIDs.
const maxNodes = 1 << 16

// Topology is a subnet: its nodes, by GUID, and its links, by their first end.
type Topology struct {
	Version     int           `json:"format_version"`
	Origin      End           `json:"origin"` // the port at which the sweep began
	Nodes       []*Node       `json:"nodes"`
	Links       []Link        `json:"links"`
	Unreachable []Unreachable `json:"unreachable"`
}

// NodeKind is "ca", "switch" or "router".
type NodeKind string

// The kinds of node.
const (
	CA     NodeKind = "ca"
	Switch NodeKind = "switch"
	Router NodeKind = "router"
)

var nodeKinds = map[mad.NodeType]NodeKind{mad.NodeCA: CA, mad.NodeSwitch: Switch, mad.NodeRouter: Router}

// Node is a channel adapter, a switch or a router.
type Node struct {
	GUID        mad.GUID `json:"guid"`
	Type        NodeKind `json:"type"`
	Description string   `json:"description"`
	Name        string   `json:"name,omitempty"` // from a node-name map

	SystemImageGUID mad.GUID  `json:"system_image_guid"`
	VendorID        uint32    `json:"vendor_id"`
	DeviceID        uint16    `json:"device_id"`
	NumPorts        uint8     `json:"num_ports"`
	EnhancedPort0   bool      `json:"enhanced_port0,omitempty"`
	Route           mad.Route `json:"route"`
	// Ports has every port of a switch, from 0, and those ports of any other
	// node that are on this subnet. They are in order of number.
	Ports []*Port `json:"ports"`

	// planned marks a node of a file that gives it no GUID. It has a made-up one.
	planned bool
}

// Label returns the name of the node if it has one, else its description.
func (n *Node) Label() string { return cmp.Or(n.Name, n.Description) }

// Port returns the port of that number, or nil.
func (n *Node) Port(number uint8) *Port {
	if i, ok := n.findPort(number); ok {
		return n.Ports[i]
	}
	return nil
}

func (n *Node) findPort(number uint8) (int, bool) {
	return slices.BinarySearchFunc(n.Ports, number, func(p *Port, number uint8) int { return cmp.Compare(p.Number, number) })
}

// addPort returns the port of that number, which it makes if need be.
func (n *Node) addPort(number uint8) *Port {
	i, ok := n.findPort(number)
	if !ok {
		n.Ports = slices.Insert(n.Ports, i, &Port{Number: number})
	}
	return n.Ports[i]
}

// addressOf returns the port that has the GUID and the LID for a port number:
// on a switch, port 0. It is zero if there is none.
func (n *Node) addressOf(number uint8) Port {
	if n.Type == Switch {
		number = 0
	}
	if p := n.Port(number); p != nil {
		return *p
	}
	return Port{}
}

// Port is one port of a node. What could not be read is zero.
type Port struct {
	Number uint8 `json:"number"`
	// Of a switch's ports, only port 0 has a GUID and a LID.
	GUID mad.GUID `json:"guid,omitempty"`
	LID  uint16   `json:"lid,omitempty"`
	LMC  uint8    `json:"lmc,omitempty"`

	State         string `json:"state,omitempty"`
	PhysicalState string `json:"physical_state,omitempty"`
}

// End is a port of a node, by the node's GUID.
type End struct {
	Node mad.GUID `json:"guid"`
	Port uint8    `json:"port"`
}

func (e End) compare(other End) int {
	return cmp.Or(cmp.Compare(e.Node, other.Node), cmp.Compare(e.Port, other.Port))
}

func (e End) String() string { return fmt.Sprintf("%v[%d]", e.Node, e.Port) }

// Link is a cable. A is the lesser end.
type Link struct {
	A     End    `json:"a"`
	B     End    `json:"b"`
	Width string `json:"width,omitempty"` // "4x"
	Speed string `json:"speed,omitempty"` // "HDR"
}

func newLink(a, b End) Link {
	if a.compare(b) > 0 {
		a, b = b, a
	}
	return Link{A: a, B: b}
}

func (l Link) compare(other Link) int { return cmp.Or(l.A.compare(other.A), l.B.compare(other.B)) }

// Rate returns the width and the speed as "4xHDR", or "" if either is unknown.
func (l Link) Rate() string {
	if l.Width == "" || l.Speed == "" {
		return ""
	}
	return l.Width + l.Speed
}

// Unreachable is something that a sweep could not read.
type Unreachable struct {
	// Route is where the request went.
	Route mad.Route `json:"route"`
	// End is the known port that the request was about. If Attribute is
	// "NodeInfo", the node at the far end of its link is what is missing.
	End
	Attribute string `json:"attribute"`
	Reason    string `json:"reason"`
}

func (t *Topology) sort() {
	slices.SortFunc(t.Nodes, func(a, b *Node) int { return cmp.Compare(a.GUID, b.GUID) })
	slices.SortFunc(t.Links, Link.compare)
	slices.SortStableFunc(t.Unreachable, func(a, b Unreachable) int { return a.compare(b.End) })
}

func newTopology() *Topology {
	return &Topology{Version: FormatVersion, Nodes: []*Node{}, Links: []Link{}, Unreachable: []Unreachable{}}
}

// Node returns the node with a GUID, or nil.
func (t *Topology) Node(guid mad.GUID) *Node {
	i, ok := slices.BinarySearchFunc(t.Nodes, guid, func(n *Node, guid mad.GUID) int { return cmp.Compare(n.GUID, guid) })
	if !ok {
		return nil
	}
	return t.Nodes[i]
}

// cables returns each link under both its ends, turned so that A is that end.
func (t *Topology) cables() map[End]Link {
	cables := make(map[End]Link, 2*len(t.Links))
	for _, l := range t.Links {
		cables[l.A] = l
		l.A, l.B = l.B, l.A
		cables[l.A] = l
	}
	return cables
}

// Rename gives nodes their names.
func (t *Topology) Rename(names NameMap) {
	for _, n := range t.Nodes {
		n.Name = names.of(n)
	}
}
