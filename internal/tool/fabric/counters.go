package fabric

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/verbena/verbena/mad"
)

// CounterReport holds the counters of some ports.
type CounterReport struct {
	Version int             `json:"format_version"`
	Ports   []*PortCounters `json:"ports"`
	// Unreachable is what the sweep for the ports could not read.
	Unreachable []Unreachable `json:"unreachable"`
}

// PortCounters is one port of a report.
type PortCounters struct {
	GUID        mad.GUID `json:"guid"` // the node's; 0 for a remote port on Ethernet
	Description string   `json:"description"`
	Name        string   `json:"name,omitempty"`
	Port        uint8    `json:"port"`
	LID         uint16   `json:"lid"`
	GID         mad.GID  `json:"gid,omitzero"` // where the address needs it

	// Counters has those that the port supports, by the names in counterKinds.
	Counters map[string]uint64 `json:"counters"`
	// Extended says that the traffic counters have 64 bits.
	Extended bool `json:"extended"`
	// Saturated names the counters that have stopped at their largest value.
	Saturated []string `json:"saturated,omitempty"`
	// Reset says that the counters were cleared after they were read.
	Reset bool   `json:"reset,omitempty"`
	Error string `json:"error,omitempty"`

	target mad.Target
	class  *mad.ClassPortInfo
}

func (p *PortCounters) label() string {
	return (&Node{Name: p.Name, Description: p.Description}).Label()
}

// Err returns an error if any port has one.
func (r *CounterReport) Err() error {
	failed := slices.DeleteFunc(slices.Clone(r.Ports), func(p *PortCounters) bool { return p.Error == "" })
	if len(failed) == 0 {
		return nil
	}
	return fmt.Errorf("%d of the ports failed; the first is port %d at %v: %s", len(failed), failed[0].Port, failed[0].target, failed[0].Error)
}

// AllPorts returns a report, with no counters yet, of every port of a topology.
func AllPorts(t *Topology) *CounterReport {
	r := &CounterReport{Version: FormatVersion, Ports: []*PortCounters{}, Unreachable: t.Unreachable}
	for _, n := range t.Nodes {
		for _, p := range n.Ports {
			// A port whose link has failed is the one whose errors matter most, so
			// a switch's ports are all read.
			if p.Number != 0 {
				r.add(n, p.Number, n.addressOf(p.Number).LID)
			}
		}
	}
	return r
}

func (r *CounterReport) add(n *Node, port uint8, lid uint16) {
	p := &PortCounters{GUID: n.GUID, Description: n.Description, Name: n.Name, Port: port, LID: lid, target: mad.ToLID(lid)}
	if lid == 0 {
		p.Error = "the port has no LID; is a subnet manager running?"
	}
	r.Ports = append(r.Ports, p)
}

// SelectPorts returns a report, with no counters yet, of the port that is
// selected. A switch without a port number stands for all its ports.
func (c *Client) SelectPorts(ctx context.Context, sel Selector, names NameMap) (*CounterReport, error) {
	r := &CounterReport{Version: FormatVersion, Unreachable: []Unreachable{}}
	local, err := c.port.Query()
	if err != nil {
		return nil, err
	}
	if local.LinkLayer == mad.LinkEthernet {
		p, err := ethernetPort(local, sel)
		r.Ports = []*PortCounters{p}
		return r, err
	}
	if !sel.Address.GID.IsZero() {
		return nil, errors.New("a GID names a port only on Ethernet; give a LID, a GUID or a route")
	}
	if local.GRHRequired {
		return r, c.selectByRecord(ctx, r, local, sel, names)
	}
	l, err := c.locate(ctx, sel)
	if err != nil {
		return nil, err
	}
	node := &Node{GUID: l.info.NodeGUID, Type: nodeKinds[l.info.Type], Description: string(l.description), Name: names[l.info.NodeGUID]}
	addressed := l.port
	if node.Type == Switch {
		addressed = 0
	}
	var info mad.PortInfo
	if err := c.get(ctx, mad.ClassSubnet, getRequest(l.target, mad.AttrPortInfo, addressed), &info); err != nil {
		return nil, err
	}
	if node.Type != Switch || sel.Port != nil {
		r.add(node, l.port, info.LID)
		return r, nil
	}
	for i := range l.info.NumPorts {
		r.add(node, i+1, info.LID)
	}
	return r, nil
}

func ethernetPort(local mad.PortAttr, sel Selector) (*PortCounters, error) {
	p := &PortCounters{GUID: local.GUID, Port: local.Number, target: mad.ToPort(local)}
	switch {
	case sel.LID != 0 || sel.Route != nil || sel.GUID != 0 && sel.GUID != local.GUID:
		return nil, errors.New("the local port is on Ethernet, where other ports have only a GID")
	case !sel.Address.GID.IsZero():
		p = &PortCounters{Port: 1, target: mad.Target{Address: sel.Address}}
	}
	if p.GID = p.target.GID; sel.Port != nil {
		p.Port = *sel.Port
	}
	return p, nil
}

// ReadCounters fills in a report. A port that fails gets an Error.
func (c *Client) ReadCounters(ctx context.Context, r *CounterReport) error {
	// The ports of a switch share one agent, which is asked once what it has.
	var work queries
	finished := 0
	for _, group := range r.byAgent() {
		work.add(func(int) (mad.MAD, bool) { return getRequest(group[0].target, mad.AttrClassPortInfo, 0), true }, func(result mad.Result) {
			class := new(mad.ClassPortInfo)
			err := result.Decode(class)
			if _, refused := errors.AsType[mad.Status](err); refused {
				err = nil // an agent that cannot tell has only the basic counters
			}
			for _, p := range group {
				if p.class = class; err != nil {
					p.Error = reason(err)
				} else {
					p.read(&work, func() { finished++ })
				}
			}
		})
	}
	err := c.drain(ctx, mad.ClassPerformance, &work, func() string { return fmt.Sprintf("%d of %d ports read", finished, len(r.Ports)) })
	for _, p := range r.Ports {
		if p.Counters == nil {
			p.Counters = map[string]uint64{}
		}
	}
	return err
}

// byAgent groups the ports that can be asked by their address.
func (r *CounterReport) byAgent() (groups [][]*PortCounters) {
	for _, p := range r.Ports {
		switch last := len(groups) - 1; {
		case p.Error != "":
		case last >= 0 && groups[last][0].target.Address == p.target.Address:
			groups[last] = append(groups[last], p)
		default:
			groups = append(groups, []*PortCounters{p})
		}
	}
	return groups
}

func (p *PortCounters) hasExtended() bool {
	return p.class.CapabilityMask&(mad.PerfCapExtended|mad.PerfCapExtendedNoIETF) != 0
}

func (p *PortCounters) read(work *queries, done func()) {
	basic := &mad.PortCounters{PortSelect: p.Port}
	p.exchange(work, mad.MethodGet, basic, func() {
		if !p.hasExtended() {
			p.fill(basic, nil)
			done()
			return
		}
		extended := &mad.PortCountersExtended{PortSelect: p.Port}
		p.exchange(work, mad.MethodGet, extended, func() {
			p.fill(basic, extended)
			done()
		})
	})
}

// exchange sends an attribute, and calls done once it holds the answer.
func (p *PortCounters) exchange(work *queries, method mad.Method, attr mad.Attribute, done func()) {
	work.add(func(int) (mad.MAD, bool) {
		request, _ := mad.NewRequest(p.target, method, 0, attr) // selectors always fit their fields
		return *request, true
	}, func(result mad.Result) {
		switch err := result.Decode(attr); {
		case err == nil:
			done()
		case method == mad.MethodSet:
			p.Error = "reset: " + reason(err)
		default:
			p.Error = reason(err)
		}
	})
}

// ResetCounters clears the counters that the report shows, so that no count is
// lost unseen: none of a port that could not be read, and none that a filter
// has taken out.
func (c *Client) ResetCounters(ctx context.Context, r *CounterReport) error {
	var work queries
	finished := 0
	for _, p := range r.Ports {
		if p.Error != "" || len(p.Counters) == 0 {
			continue
		}
		basic, extended := p.selectShown()
		done := func() { p.Reset = true; finished++ }
		p.exchange(&work, mad.MethodSet, basic, func() {
			if p.Extended {
				p.exchange(&work, mad.MethodSet, extended, done)
			} else {
				done()
			}
		})
	}
	return c.drain(ctx, mad.ClassPerformance, &work, func() string { return fmt.Sprintf("%d of %d ports reset", finished, len(r.Ports)) })
}

// Filter takes out the counters that are zero, or those that are not of errors,
// and then the ports that have nothing left to show.
func (r *CounterReport) Filter(nonzero, errorsOnly bool) {
	r.Ports = slices.DeleteFunc(r.Ports, func(p *PortCounters) bool {
		for _, kind := range counterKinds {
			if nonzero && p.Counters[kind.name] == 0 || errorsOnly && !kind.isError {
				delete(p.Counters, kind.name)
			}
		}
		p.Saturated = slices.DeleteFunc(p.Saturated, func(name string) bool { return p.Counters[name] == 0 })
		return len(p.Counters) == 0 && p.Error == ""
	})
}
