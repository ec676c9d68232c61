package fabric

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/verbena/verbena/mad"
)

var (
	// Switch 36 "S-0002c90300001234" # "leaf 1" enhanced port 0 lid 4 lmc 0
	nodeLine = regexp.MustCompile(`^(?i:(switch|ca|hca|rt))\s*(\d+)\s*"([^"]+)"[^#]*(?:#(.*))?$`)
	// [1](2c90300001235) "S-0002c90300004321"[7] # lid 9 lmc 0 "leaf 1" lid 4 4xHDR
	portLine = regexp.MustCompile(`^\[\s*(\d+)\s*\](?:\[ext \d+\])?\s*(?:\(([[:xdigit:]]+)\))?\s*"([^"]+)"\s*(?:\[\s*(\d+)\s*\])?(?:\[ext \d+\])?(?:\s*\([[:xdigit:]]+\))?(?:\s*\w+=\w+)*\s*(?:#(.*))?$`)
	// caguid=0x2c90300001234
	settingLine = regexp.MustCompile(`^(\w+)\s*=\s*([^\s(#]+)\s*(?:\(([[:xdigit:]]+)\))?\s*(?:#.*)?$`)
	// The headings of "ibnetdiscover --grouping", and ibsim's console commands.
	otherLine = regexp.MustCompile(`^(?:Chassis \d|Non-Chassis Nodes|Hostname:|do\s)`)

	guidInID    = regexp.MustCompile(`^[SHR]-([[:xdigit:]]{16})$`)
	description = regexp.MustCompile(`^\s*"(.*)"\s+(base|enhanced) port 0 lid (\d+) lmc (\d+)|^\s*"([^#]*|[^"]*)"`)
	ownAddress  = regexp.MustCompile(`^\s*lid (\d+) lmc (\d+)`)
	linkRate    = regexp.MustCompile(`^.*" lid \d+ (\d+x)([A-Z]DR(?:10)?)\b`)
)

// netfile is the state of reading the format of ibnetdiscover and ibsim.
type netfile struct {
	topology *Topology
	byID     map[string]*Node
	next     Node // what the settings say of the node to come
	port0    mad.GUID
	current  *Node
	cables   []netfileCable
}

type netfileCable struct {
	line         int
	from         End
	peer         string
	peerPort     uint8
	width, speed string
}

func parseNetfile(text string) (*Topology, error) {
	f := &netfile{topology: newTopology(), byID: map[string]*Node{}}
	for number, line := range lines(text) {
		if err := f.line(number, line); err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
	}
	return f.topology, f.connect()
}

func (f *netfile) line(number int, line string) error {
	if version, ok := strings.CutPrefix(line, netfileMark); ok {
		if n, err := strconv.Atoi(version); err == nil {
			return checkVersion(n)
		}
	}
	if line[0] == '#' || otherLine.MatchString(line) {
		return nil
	}
	if m := portLine.FindStringSubmatch(line); m != nil {
		return f.port(number, m)
	}
	if m := nodeLine.FindStringSubmatch(line); m != nil {
		return f.node(m)
	}
	if m := settingLine.FindStringSubmatch(line); m != nil {
		return f.setting(strings.ToLower(m[1]), m[2], m[3])
	}
	return fmt.Errorf(`%.60q is not a node (Switch 36 "name"), a port ([1] "peer"[2]), a setting (caguid=0x1) or a comment`, line)
}

func (f *netfile) setting(name, value, port0 string) error {
	n, err := strconv.ParseUint(value, 0, 64)
	switch name {
	case "vendid":
		f.next.VendorID = uint32(n)
	case "devid":
		f.next.DeviceID = uint16(n)
	case "sysimgguid":
		f.next.SystemImageGUID = mad.GUID(n)
	case "switchguid", "caguid", "hcaguids", "rtguid":
		f.next.GUID, f.port0 = mad.GUID(n), mad.GUID(number(port0, 16))
	default:
		return nil // one of the simulator's
	}
	if err != nil {
		return fmt.Errorf("%s is %.40q, not a number such as 0x2c9", name, value)
	}
	return nil
}

// number reads digits that a pattern has matched. None is 0, and too many are
// the largest number.
func number(digits string, base int) uint64 {
	n, _ := strconv.ParseUint(digits, base, 64)
	return n
}

func (f *netfile) node(m []string) error {
	ports, id := number(m[2], 10), m[3]
	switch {
	case ports < 1 || ports > 254:
		return fmt.Errorf("a node has 1 to 254 ports, not %.20s", m[2])
	case f.byID[id] != nil:
		return fmt.Errorf("node %.80q is listed twice", id)
	case len(f.byID) == maxNodes:
		return fmt.Errorf("the file has more than the limit of %d nodes", maxNodes)
	}
	n := f.next
	n.Type = map[string]NodeKind{"switch": Switch, "ca": CA, "hca": CA, "rt": Router}[strings.ToLower(m[1])]
	n.NumPorts, n.Description = uint8(ports), id
	if guid := guidInID.FindStringSubmatch(id); guid != nil {
		n.GUID = mad.GUID(number(guid[1], 16))
	} else if n.GUID == 0 {
		n.GUID, n.planned = ^mad.GUID(len(f.byID)), true
	}
	if d := description.FindStringSubmatch(m[4]); d != nil {
		n.Description, n.EnhancedPort0 = cmp.Or(d[1], d[5]), d[2] == "enhanced"
		if n.Type == Switch {
			*n.addPort(0) = Port{GUID: f.port0, LID: uint16(number(d[3], 10)), LMC: uint8(number(d[4], 10))}
		}
	}
	f.current, f.byID[id], f.next, f.port0 = &n, &n, Node{}, 0
	f.topology.Nodes = append(f.topology.Nodes, &n)
	return nil
}

func (f *netfile) port(line int, m []string) error {
	own, remote := number(m[1], 10), number(cmp.Or(m[4], "1"), 10)
	switch {
	case f.current == nil:
		return errors.New("a port comes before any node")
	case own < 1 || own > uint64(f.current.NumPorts):
		return fmt.Errorf("the node has ports 1 to %d, and no port %.20s", f.current.NumPorts, m[1])
	case remote < 1 || remote > 254:
		return fmt.Errorf("the peer can have no port %.20s", m[4])
	}
	p := f.current.addPort(uint8(own))
	p.GUID = mad.GUID(number(m[2], 16))
	if address := ownAddress.FindStringSubmatch(m[5]); address != nil {
		p.LID, p.LMC = uint16(number(address[1], 10)), uint8(number(address[2], 10))
	}
	c := netfileCable{line: line, from: End{f.current.GUID, p.Number}, peer: m[3], peerPort: uint8(remote)}
	if rate := linkRate.FindStringSubmatch(m[5]); rate != nil {
		c.width, c.speed = rate[1], rate[2]
	}
	f.cables = append(f.cables, c)
	return nil
}

// connect makes the links. One may be listed at either end, or at both.
func (f *netfile) connect() error {
	first := map[End]netfileCable{}
	peers := map[End]End{}
	for _, c := range f.cables {
		peer := f.byID[c.peer]
		switch {
		case peer == nil:
			return fmt.Errorf("line %d: the file has no node %.80q; is it cut short?", c.line, c.peer)
		case c.peerPort > peer.NumPorts:
			return fmt.Errorf("line %d: %.80q has ports 1 to %d, and no port %d", c.line, c.peer, peer.NumPorts, c.peerPort)
		}
		to := End{peer.GUID, c.peerPort}
		if known, ok := peers[c.from]; ok && known == to {
			continue
		}
		for _, end := range []End{c.from, to} {
			if other, ok := first[end]; ok {
				return fmt.Errorf("line %d: line %d has put another link on port %d of that node", c.line, other.line, end.Port)
			}
		}
		first[c.from], first[to], peers[c.from], peers[to] = c, c, to, c.from
		peer.addPort(to.Port)
		link := newLink(c.from, to)
		link.Width, link.Speed = c.width, c.speed
		f.topology.Links = append(f.topology.Links, link)
	}
	return nil
}
