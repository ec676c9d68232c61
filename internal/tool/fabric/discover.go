package fabric

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/verbena/verbena/mad"
)

// maxRoutes is how many routes to a switch are kept, to try when one is silent.
const maxRoutes = 4

// sweep is one breadth-first walk of a subnet by directed route. It needs no
// subnet manager, and only reads.
type sweep struct {
	topology *Topology
	work     queries
	nodes    map[mad.GUID]*visit
	peers    map[End]End
	ports    map[End]*mad.PortInfo
	err      error // ends the sweep
}

type visit struct {
	*Node
	routes []mad.Route // the first is a shortest one
}

// route returns the route for a round of a query. Only a switch has a choice.
func (v *visit) route(round int) mad.Route { return v.routes[round%len(v.routes)] }

// Discover sweeps the subnet. What does not answer is listed in the topology,
// and is not an error unless it is the local node.
func (c *Client) Discover(ctx context.Context) (*Topology, error) {
	var info mad.NodeInfo
	if err := c.get(ctx, mad.ClassSubnet, getRequest(mad.ToRoute(), mad.AttrNodeInfo, 0), &info); err != nil {
		return nil, fmt.Errorf("read the local node: %w", err)
	}
	s := &sweep{topology: newTopology(), nodes: map[mad.GUID]*visit{}, peers: map[End]End{}, ports: map[End]*mad.PortInfo{}}
	s.topology.Origin = End{info.NodeGUID, info.LocalPort}
	if fault := s.check(&info, true); fault != "" {
		return nil, fmt.Errorf("read the local node: %s", fault)
	}
	s.arrive(&info, mad.Route{})
	err := c.drain(ctx, mad.ClassSubnet, &s.work, func() string {
		return fmt.Sprintf("%d nodes and %d links found", len(s.nodes), len(s.peers)/2)
	})
	if err == nil {
		err = s.err
	}
	if err != nil {
		return nil, err
	}
	return s.finish(), nil
}

// check returns what is wrong with a node's account of itself, if anything.
func (s *sweep) check(info *mad.NodeInfo, local bool) string {
	kind, known := nodeKinds[info.Type]
	seen := s.nodes[info.NodeGUID]
	switch {
	case !known:
		return fmt.Sprintf("the node claims to be of type %d", info.Type)
	case info.NumPorts == 0xff || info.LocalPort > info.NumPorts || info.LocalPort == 0 && (!local || kind != Switch):
		return fmt.Sprintf("node %v claims to be entered by port %d of %d", info.NodeGUID, info.LocalPort, info.NumPorts)
	case seen != nil && (seen.Type != kind || seen.NumPorts != info.NumPorts):
		return fmt.Sprintf("duplicate GUID %v: the node at route %v has it too", info.NodeGUID, seen.Route)
	}
	return ""
}

// arrive records that a route leads to a node, and asks about what is new.
func (s *sweep) arrive(info *mad.NodeInfo, route mad.Route) {
	v, seen := s.nodes[info.NodeGUID]
	if !seen {
		if len(s.nodes) == maxNodes {
			s.err = fmt.Errorf("the subnet has more than %d nodes, which is more than it can have LIDs", maxNodes)
			return
		}
		v = &visit{routes: []mad.Route{route}, Node: &Node{
			GUID: info.NodeGUID, Type: nodeKinds[info.Type], SystemImageGUID: info.SystemImageGUID,
			VendorID: info.VendorID, DeviceID: info.DeviceID, NumPorts: info.NumPorts, Route: route,
		}}
		s.nodes[v.GUID] = v
		var description mad.NodeDescription
		s.ask(v.route, End{v.GUID, info.LocalPort}, "NodeDescription", &description, 0, func() { v.Description = string(description) })
	}
	switch {
	case v.Type != Switch:
		// A port that is not a switch's answers only for itself.
		v.addPort(info.LocalPort).GUID = info.PortGUID
		s.askPort(v, func(int) mad.Route { return route }, info.LocalPort)
	case !seen:
		v.addPort(0).GUID = info.PortGUID
		var switchInfo mad.SwitchInfo
		s.ask(v.route, End{v.GUID, 0}, "SwitchInfo", &switchInfo, 0, func() { v.EnhancedPort0 = switchInfo.EnhancedPort0 })
		for number := range info.NumPorts + 1 {
			v.addPort(number)
			s.askPort(v, v.route, number)
		}
	case len(v.routes) < maxRoutes && len(route) < mad.MaxHops:
		v.routes = append(v.routes, route)
	}
}

// ask reads an attribute of a known node, and then calls done.
func (s *sweep) ask(route func(round int) mad.Route, about End, name string, attr mad.Attribute, modifier uint8, done func()) {
	s.work.add(func(round int) (mad.MAD, bool) {
		return getRequest(mad.ToRoute(route(round)...), attr.AttrID(), modifier), true
	}, func(r mad.Result) {
		if err := r.Decode(attr); err != nil {
			s.missing(route(0), about, name, reason(err))
			return
		}
		done()
	})
}

func (s *sweep) askPort(v *visit, route func(round int) mad.Route, number uint8) {
	end, info := End{v.GUID, number}, new(mad.PortInfo)
	s.ask(route, end, "PortInfo", info, number, func() {
		s.ports[end] = info
		port := v.Port(number)
		port.State, port.PhysicalState = info.State.String(), info.PhysicalState.String()
		if v.Type != Switch || number == 0 {
			port.LID, port.LMC = info.LID, info.LMC
		}
		// Only switches pass directed routes on.
		if number != 0 && info.PhysicalState == mad.PhysicalLinkUp && (v.Type == Switch || end == s.topology.Origin) {
			s.probe(end, route)
		}
	})
}

// probe asks who is at the far end of a link, unless that is known by then.
func (s *sweep) probe(from End, route func(round int) mad.Route) {
	var taken mad.Route
	s.work.add(func(round int) (mad.MAD, bool) {
		if _, known := s.peers[from]; known || s.err != nil {
			return mad.MAD{}, false
		}
		if taken = route(round).Then(from.Port); len(taken) > mad.MaxHops {
			s.missing(route(0), from, "NodeInfo", fmt.Sprintf("more than %d hops away", mad.MaxHops))
			return mad.MAD{}, false
		}
		return getRequest(mad.ToRoute(taken...), mad.AttrNodeInfo, 0), true
	}, func(r mad.Result) {
		var info mad.NodeInfo
		if err := r.Decode(&info); err != nil {
			s.missing(route(0).Then(from.Port), from, "NodeInfo", reason(err))
		} else if fault := s.connect(from, &info, taken); fault != "" {
			s.missing(taken, from, "NodeInfo", fault)
		}
	})
}

// connect records the link from a port to the node that answered there.
func (s *sweep) connect(from End, info *mad.NodeInfo, route mad.Route) (fault string) {
	if fault := s.check(info, false); fault != "" {
		return fault
	}
	to := End{info.NodeGUID, info.LocalPort}
	switch peer, linked := s.peers[to]; {
	case linked && peer == from: // both ends were probed at once
		return ""
	case linked:
		return fmt.Sprintf("duplicate GUID %v: its port %d is also at the end of %v", to.Node, to.Port, peer)
	}
	if peer, linked := s.peers[from]; linked {
		return fmt.Sprintf("duplicate GUID %v: its port %d is also at the end of %v", from.Node, from.Port, peer)
	}
	if s.arrive(info, route); s.err == nil {
		s.peers[from], s.peers[to] = to, from
	}
	return ""
}

func (s *sweep) missing(route mad.Route, about End, attribute, why string) {
	s.topology.Unreachable = append(s.topology.Unreachable, Unreachable{route, about, attribute, why})
}

func (s *sweep) finish() *Topology {
	t := s.topology
	for _, v := range s.nodes {
		t.Nodes = append(t.Nodes, v.Node)
	}
	t.Links = slices.Grow(t.Links, len(s.peers)/2)
	for a, b := range s.peers {
		if a.compare(b) > 0 {
			continue
		}
		link := newLink(a, b)
		// A switch's extended speed cannot be read without its port 0, so take
		// whichever end tells the most.
		var speed mad.LinkSpeed
		for _, end := range []End{a, b} {
			info := s.ports[end]
			if info == nil {
				continue
			}
			var port0 *mad.PortInfo
			if s.nodes[end.Node].Type == Switch {
				port0 = s.ports[End{end.Node, 0}]
			}
			speed = max(speed, info.Speed(port0))
			if width := info.LinkWidthActive.String(); strings.HasSuffix(width, "X") {
				link.Width = strings.ToLower(width)
			}
		}
		if speed != 0 {
			link.Speed = speed.String()
		}
		t.Links = append(t.Links, link)
	}
	t.sort()
	return t
}
