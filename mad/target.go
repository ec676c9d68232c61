package mad

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/verbena/verbena/mad/driver"
	verbs "github.com/verbena/verbena/verbs/driver"
)

type (
	// GUID identifies a node or a port. It is the same type as in verbs.
	GUID = verbs.GUID
	// GID is a port's global address. It is the same type as in verbs.
	GID = verbs.GID
)

// MaxHops is the length of the longest directed route.
const MaxHops = 63

// Route is a directed route: the port by which a datagram leaves each node,
// starting with the local one. The empty route leads to the local node.
type Route []uint8

// ParseRoute reads a route as the InfiniBand tools write it, with a leading 0
// for the local node: "0,1,3".
func ParseRoute(text string) (Route, error) {
	hops := strings.Split(text, ",")
	if strings.TrimSpace(hops[0]) != "0" {
		return nil, fmt.Errorf("mad: %w: route %.80q must start with 0 for the local node, as in 0,1,3", ErrInvalid, text)
	}
	if len(hops)-1 > MaxHops {
		return nil, fmt.Errorf("mad: %w: the route has %d hops, and the limit is %d", ErrInvalid, len(hops)-1, MaxHops)
	}
	route := make(Route, len(hops)-1)
	for i, hop := range hops[1:] {
		port, err := strconv.ParseUint(strings.TrimSpace(hop), 10, 8)
		if err != nil || port == 0 || port == 255 {
			return nil, fmt.Errorf("mad: %w: hop %d of the route is %.20q, not a port from 1 to 254", ErrInvalid, i+1, hop)
		}
		route[i] = uint8(port)
	}
	return route, nil
}

// String returns the route as ParseRoute reads it.
func (r Route) String() string {
	text := append(make([]byte, 0, 1+3*len(r)), '0')
	for _, port := range r {
		text = strconv.AppendUint(append(text, ','), uint64(port), 10)
	}
	return string(text)
}

// MarshalText encodes the route as String does.
func (r Route) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText decodes the route as ParseRoute does.
func (r *Route) UnmarshalText(text []byte) (err error) {
	*r, err = ParseRoute(string(text))
	return err
}

// Then returns a new route that goes one hop further, out of port.
func (r Route) Then(port uint8) Route { return append(r[:len(r):len(r)], port) }

// Target is the other end of a datagram: an address, or a directed route.
type Target struct {
	_ struct{}
	Address
	// Directed selects Route in place of the address. Only subnet management has
	// directed routes.
	Directed bool
	Route    Route
}

// ToLID returns the port that has a LID. From a port with GRHRequired, set its GID too.
func ToLID(lid uint16) Target { return Target{Address: Address{LID: lid}} }

// ToGID returns the port that has a GID, on Ethernet.
func ToGID(gid GID) Target { return Target{Address: Address{GID: gid}} }

// ToRoute returns the node at the end of a directed route. With no hop it is
// the local node.
func ToRoute(hops ...uint8) Target { return Target{Directed: true, Route: hops} }

// ToPort returns the address of a port that [QueryPorts] listed, on this device or
// another.
func ToPort(port PortAttr) Target {
	if port.LinkLayer == LinkEthernet {
		return Target{Address: Address{GID: port.GID, UDPPort: port.UDPPort}}
	}
	target := ToLID(port.LID)
	if port.GRHRequired {
		target.GID = port.GID
	}
	return target
}

// adminGUID is the well-known GUID of subnet administration, in every subnet.
const adminGUID = 0x0200000000000002

// ToSM returns the address of the subnet manager of a local port, which is
// where subnet administration answers.
func ToSM(port PortAttr) Target {
	a := Address{LID: port.SMLID, ServiceLevel: port.SMServiceLevel, PKeyIndex: port.SMPKeyIndex}
	if port.GRHRequired {
		a.GID, a.HopLimit = port.GID, 1 // it stays in the subnet
		be.PutUint64(a.GID[8:], adminGUID)
	}
	return Target{Address: a}
}

func (t Target) String() string {
	switch {
	case t.Directed:
		return "route " + t.Route.String()
	case !t.GID.IsZero():
		return "GID " + t.GID.String()
	}
	return "LID " + strconv.Itoa(int(t.LID))
}

// address returns what the driver needs to send a datagram of a class.
func (t Target) address(class Class) (Address, error) {
	a := t.Address
	switch {
	case t.Directed && a.LID == 0:
		a.LID = driver.PermissiveLID
	case a.LID == 0 && a.GID.IsZero():
		return a, fmt.Errorf("%w: the target has no LID, GID or route (a port has no LID until a subnet manager gives it one)", ErrInvalid)
	}
	if class.bound() != ClassSubnet {
		a.QPN = max(a.QPN, 1)
		if a.QKey == 0 {
			a.QKey = driver.QKey
		}
	}
	return a, nil
}
