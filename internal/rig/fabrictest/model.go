package fabrictest

import (
	"math/rand/v2"
	"sync"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/madmux"
	"github.com/verbena/verbena/mad"
	"github.com/verbena/verbena/mad/driver"
	verbs "github.com/verbena/verbena/verbs/driver"
)

// Model is a device whose port is on a planned subnet. Its nodes answer subnet
// and performance management, and it has no subnet manager. Unlike ibsim, it
// checks M_Keys and can lose a datagram without a word.
//
// Change it, and its nodes, only while no request is under way.
type Model struct {
	*iface.Set
	// Silent leaves the sender of a lost datagram to time out. Otherwise it is
	// told at once, which keeps a test independent of the clock.
	Silent bool

	mux   *madmux.Mux
	local *ModelNode

	mu       sync.Mutex
	nodes    map[string]*ModelNode
	byLID    map[uint16]arrival
	rand     *rand.Rand
	requests int
}

// ModelNode is a node of a Model.
type ModelNode struct {
	*Node
	GUID        mad.GUID
	LID         uint16 // of a switch, or of port 1; a host's further ports count up
	Description string
	MKey        uint64
	// Loss is the share of datagrams that are lost each time they enter the node.
	Loss float64
	// PerfClass is the answer to ClassPortInfo. If it is nil, that is refused.
	PerfClass *mad.ClassPortInfo
	Counters  map[uint8]*mad.PortCounters
	Extended  map[uint8]*mad.PortCountersExtended
	// Tamper, if set, may change each answer, or drop it by returning false.
	Tamper func(request *mad.MAD, answer mad.Attribute) bool
}

// arrival is a node, and the port by which a datagram came in.
type arrival struct {
	*ModelNode
	port uint8
}

// NewModel returns a model of a plan, which becomes its own.
func NewModel(plan *Plan) *Model {
	m := &Model{nodes: map[string]*ModelNode{}, byLID: map[uint16]arrival{}, rand: rand.New(rand.NewPCG(1, 2))} //nolint:gosec // seeded on purpose
	lid := uint16(1)
	for i, planned := range plan.Nodes {
		n := &ModelNode{
			Node: planned, GUID: mad.GUID(0x0002c90300000000 + (i+1)<<8), LID: lid, Description: planned.Name,
			PerfClass: &mad.ClassPortInfo{BaseVersion: 1, ClassVersion: 1, CapabilityMask: mad.PerfCapExtended},
			Counters:  map[uint8]*mad.PortCounters{}, Extended: map[uint8]*mad.PortCountersExtended{},
		}
		for port := range uint8(n.Ports) + 1 {
			n.Counters[port], n.Extended[port] = &mad.PortCounters{PortSelect: port}, &mad.PortCountersExtended{PortSelect: port}
			if n.Switch == (port == 0) {
				m.byLID[lid] = arrival{n, port}
				lid++
			}
		}
		m.nodes[n.Name] = n
	}
	m.local = m.nodes[plan.Nodes[0].Name]
	m.mux = madmux.New(madmux.Link{Ports: m.ports, Transmit: m.transmit})
	m.Set = iface.NewSet(nil, m.mux.Offer())
	return m
}

// Node returns the node of a name.
func (m *Model) Node(name string) *ModelNode { return m.nodes[name] }

// Unplug pulls the cable at a port.
func (m *Model) Unplug(name string, port int) {
	peer := m.nodes[name].Cables[port]
	delete(m.nodes[name].Cables, port)
	delete(m.nodes[peer.Node].Cables, peer.Port)
}

// Requests returns how many datagrams the device has sent.
func (m *Model) Requests() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.requests
}

// Fail makes the device go away.
func (m *Model) Fail() { m.mux.Fail(iface.ErrRemoved) }

func (m *Model) ports() ([]driver.PortAttr, error) {
	home := m.byLID[m.local.LID]
	return []driver.PortAttr{{
		Number: home.port, GUID: home.GUID + mad.GUID(home.port), LID: home.LID, State: mad.PortActive, LinkLayer: mad.LinkInfiniBand,
	}}, nil
}

func (m *Model) transmit(port uint8, p *driver.Packet) error {
	var request mad.MAD
	if err := request.UnmarshalBinary(p.Data[:]); err != nil {
		return err
	}
	m.mu.Lock()
	m.requests++
	data, status, answered := m.serve(&request, p.Addr.LID)
	m.mu.Unlock()
	if !answered {
		if p.Lost = true; !m.Silent {
			m.mux.Deliver(port, p)
		}
		return nil
	}
	answer := madmux.Answer(p, uint16(status))
	copy(answer.Data[64:], data)
	m.mux.Deliver(port, &answer)
	return nil
}

func (m *Model) serve(request *mad.MAD, lid uint16) (data []byte, status mad.Status, answered bool) {
	at, ok := m.route(request, lid)
	if !ok {
		return nil, 0, false
	}
	var attr mad.Attribute
	if request.Class == mad.ClassPerformance {
		attr = at.performance(request)
	} else if at.MKey == 0 || at.MKey == request.Key {
		attr = at.subnet(request)
	} else {
		return nil, 0, false
	}
	if attr == nil {
		return nil, mad.StatusUnsupportedAttribute, true
	}
	if at.Tamper != nil && !at.Tamper(request, attr) {
		return nil, 0, false
	}
	data, err := attr.MarshalBinary()
	if err != nil {
		panic(err) // the test has set a value that does not fit
	}
	return data, 0, true
}

// route returns where a request arrives, or false if it or its answer is lost.
func (m *Model) route(request *mad.MAD, lid uint16) (arrival, bool) {
	if !request.Peer.Directed {
		at, ok := m.byLID[lid]
		return at, ok && m.rand.Float64() >= at.Loss
	}
	at := m.byLID[m.local.LID]
	for hop, out := range request.Peer.Route {
		peer, ok := at.Cables[int(out)]
		if !ok || hop > 0 && (!at.Switch || m.rand.Float64() < at.Loss) { // the answer comes back this way
			return at, false
		}
		if at = (arrival{m.nodes[peer.Node], uint8(peer.Port)}); m.rand.Float64() < at.Loss {
			return at, false
		}
	}
	return at, true
}

func (at arrival) subnet(request *mad.MAD) mad.Attribute {
	switch port := uint8(request.Modifier); {
	case request.Attr == mad.AttrNodeDescription:
		return new(mad.NodeDescription(at.Description))
	case request.Attr == mad.AttrNodeInfo:
		info := &mad.NodeInfo{
			Type: mad.NodeSwitch, NumPorts: uint8(at.Ports), LocalPort: at.port,
			NodeGUID: at.GUID, PortGUID: at.GUID, SystemImageGUID: at.GUID, VendorID: 0x2c9, DeviceID: 0xd2f0,
		}
		if !at.Switch {
			info.Type, info.PortGUID, info.DeviceID = mad.NodeCA, at.GUID+mad.GUID(at.port), 0x101b
		}
		return info
	case request.Attr == mad.AttrSwitchInfo && at.Switch:
		return &mad.SwitchInfo{EnhancedPort0: true}
	case request.Attr == mad.AttrPortInfo && int(port) <= at.Ports:
		return at.portInfo(port)
	}
	return nil
}

func (at arrival) portInfo(port uint8) *mad.PortInfo {
	info := &mad.PortInfo{LocalPort: at.port, State: mad.PortDown, PhysicalState: verbs.PhysicalPolling}
	if !at.Switch || port == 0 {
		info.MKey, info.LID, info.CapabilityMask = at.MKey, at.LID+uint16(max(port, 1)-1), mad.CapExtendedSpeeds
	}
	if _, cabled := at.Cables[int(port)]; cabled || port == 0 {
		info.State, info.PhysicalState = mad.PortActive, mad.PhysicalLinkUp
		info.LinkWidthActive, info.LinkSpeedActive, info.LinkSpeedExtActive = verbs.Width4X, 4, 4 // HDR
	}
	return info
}

func (at arrival) performance(request *mad.MAD) mad.Attribute {
	switch port := request.Data[1]; {
	case request.Attr == mad.AttrClassPortInfo && at.PerfClass != nil:
		return at.PerfClass
	case int(port) > at.Ports:
	case request.Attr == mad.AttrPortCounters:
		return at.Counters[port]
	case request.Attr == mad.AttrPortCountersExtended:
		return at.Extended[port]
	}
	return nil
}
