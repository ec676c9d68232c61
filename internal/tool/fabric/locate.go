package fabric

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/verbena/verbena/mad"
)

// Selector names a node or a port. At most one way of doing so is set; with
// none, it is the local port.
type Selector struct {
	LID   uint16
	GUID  mad.GUID  // of a port or a node
	Route mad.Route // nil if not set
	// Address is a port on Ethernet, where there is no subnet management.
	Address mad.Address
	// Port is the port's number. Without it, it is the port that the rest names,
	// and of a switch, port 0.
	Port *uint8
}

// located is a node that a selector led to.
type located struct {
	target      mad.Target
	info        mad.NodeInfo
	description mad.NodeDescription
	port        uint8
}

func (c *Client) locate(ctx context.Context, sel Selector) (*located, error) {
	l := &located{target: mad.ToRoute(sel.Route...)}
	var err error
	switch {
	case sel.LID != 0:
		l.target = mad.ToLID(sel.LID)
	case sel.GUID != 0:
		if l.target, err = c.find(ctx, sel.GUID); err != nil {
			return nil, err
		}
	}
	for _, attr := range []mad.Attribute{&l.info, &l.description} {
		if err := c.get(ctx, mad.ClassSubnet, getRequest(l.target, attr.AttrID(), 0), attr); err != nil {
			return nil, err
		}
	}
	lowest := uint8(0)
	if l.info.Type != mad.NodeSwitch {
		lowest, l.port = 1, l.info.LocalPort
	}
	if sel.Port != nil {
		if l.port = *sel.Port; l.port < lowest || l.port > l.info.NumPorts {
			return nil, fmt.Errorf("%w: node %v has ports %d to %d, and no port %d", mad.ErrNoPort, l.info.NodeGUID, lowest, l.info.NumPorts, l.port)
		}
	}
	return l, nil
}

// find returns the way to a GUID. It asks the subnet manager, and sweeps if
// there is none that answers or it cannot tell.
func (c *Client) find(ctx context.Context, guid mad.GUID) (mad.Target, error) {
	local, err := c.port.Query()
	if err != nil {
		return mad.Target{}, err
	}
	if local.SMLID != 0 && local.State == mad.PortActive {
		if records, _ := c.recordsOf(ctx, local, guid); len(records) > 0 && records[0].LID != 0 {
			return mad.ToLID(records[0].LID), nil
		}
	}
	t, err := c.Discover(ctx)
	if err != nil {
		return mad.Target{}, err
	}
	cables := t.cables()
	for _, n := range t.Nodes {
		if n.GUID == guid {
			return mad.ToRoute(n.Route...), nil
		}
		for _, p := range n.Ports {
			if p.GUID != guid {
				continue
			}
			// The node's own route may lead in by another of its ports.
			end := End{n.GUID, p.Number}
			if link, ok := cables[end]; ok && end != t.Origin {
				return mad.ToRoute(t.Node(link.B.Node).Route.Then(link.B.Port)...), nil
			}
			return mad.ToRoute(n.Route...), nil
		}
	}
	return mad.Target{}, fmt.Errorf("none of the %d nodes that answer, and none of their ports, has GUID %v", len(t.Nodes), guid)
}

// ParseLID reads a unicast LID, in decimal or in hexadecimal after "0x".
func ParseLID(text string) (uint16, error) {
	const maxUnicastLID = 0xbfff
	digits, hex := strings.CutPrefix(strings.ToLower(strings.TrimSpace(text)), "0x")
	base := 10
	if hex {
		base = 16
	}
	lid, err := strconv.ParseUint(digits, base, 16)
	if err != nil || lid == 0 || lid > maxUnicastLID {
		return 0, fmt.Errorf("a port's LID is from 1 to %d", maxUnicastLID)
	}
	return uint16(lid), nil
}
