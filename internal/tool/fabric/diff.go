package fabric

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/verbena/verbena/internal/termtext"
	"github.com/verbena/verbena/mad"
)

// Diff is how a subnet differs from an earlier or a planned one.
type Diff struct {
	Version      int        `json:"format_version"`
	RemovedNodes []DiffNode `json:"removed_nodes"`
	AddedNodes   []DiffNode `json:"added_nodes"`
	RemovedLinks []DiffLink `json:"removed_links"`
	AddedLinks   []DiffLink `json:"added_links"`
	// ChangedLinks join the same ports at another width or speed.
	ChangedLinks []DiffLink    `json:"changed_links"`
	Unreachable  []Unreachable `json:"unreachable"`
}

// DiffNode names a node. One that was only planned has no GUID.
type DiffNode struct {
	GUID mad.GUID `json:"guid,omitempty"`
	Type NodeKind `json:"type"`
	Name string   `json:"name"` // from the node-name map, else its description
}

// DiffEnd names a port.
type DiffEnd struct {
	DiffNode
	Port uint8 `json:"port"`
}

// DiffLink names a link.
type DiffLink struct {
	A       DiffEnd `json:"a"`
	B       DiffEnd `json:"b"`
	OldRate string  `json:"old_rate,omitempty"`
	Rate    string  `json:"rate,omitempty"`
}

// Count returns the number of differences.
func (d *Diff) Count() int {
	return len(d.RemovedNodes) + len(d.AddedNodes) + len(d.RemovedLinks) + len(d.AddedLinks) + len(d.ChangedLinks)
}

// Compare tells how now differs from old. Nodes are matched by GUID, and those
// of a file without GUIDs by name or description. LIDs and descriptions change
// in the normal course of things, and are not compared.
func Compare(old, now *Topology, names NameMap) (*Diff, error) {
	current, err := match(old, now)
	if err != nil {
		return nil, err
	}
	d := &Diff{
		Version: FormatVersion, RemovedNodes: []DiffNode{}, AddedNodes: []DiffNode{},
		RemovedLinks: []DiffLink{}, AddedLinks: []DiffLink{}, ChangedLinks: []DiffLink{}, Unreachable: now.Unreachable,
	}
	name := func(n *Node) DiffNode {
		if n.planned {
			return DiffNode{Type: n.Type, Name: n.Label()}
		}
		return DiffNode{n.GUID, n.Type, cmp.Or(names.of(n), n.Label())}
	}
	oldEnd := func(e End) DiffEnd { return DiffEnd{name(cmp.Or(current[e.Node], old.Node(e.Node))), e.Port} }
	newEnd := func(e End) DiffEnd { return DiffEnd{name(now.Node(e.Node)), e.Port} }

	kept := map[*Node]bool{}
	for _, n := range old.Nodes {
		if kept[current[n.GUID]] = true; current[n.GUID] == nil {
			d.RemovedNodes = append(d.RemovedNodes, name(n))
		}
	}
	for _, n := range now.Nodes {
		if !kept[n] {
			d.AddedNodes = append(d.AddedNodes, name(n))
		}
	}

	cables, keptEnds := now.cables(), map[End]bool{}
	for _, l := range old.Links {
		a, b := current[l.A.Node], current[l.B.Node]
		var link Link
		if a != nil && b != nil {
			link = cables[End{a.GUID, l.A.Port}]
		}
		change := DiffLink{A: oldEnd(l.A), B: oldEnd(l.B), OldRate: l.Rate()}
		if b == nil || link.B != (End{b.GUID, l.B.Port}) {
			d.RemovedLinks = append(d.RemovedLinks, change)
			continue
		}
		keptEnds[link.A], keptEnds[link.B] = true, true
		if change.Rate = link.Rate(); rateChanged(l, link) {
			d.ChangedLinks = append(d.ChangedLinks, change)
		}
	}
	for _, l := range now.Links {
		if !keptEnds[l.A] {
			d.AddedLinks = append(d.AddedLinks, DiffLink{A: newEnd(l.A), B: newEnd(l.B), Rate: l.Rate()})
		}
	}
	return d, nil
}

func rateChanged(old, now Link) bool {
	// ibnetdiscover learns of FDR10 from a vendor's attribute; PortInfo calls it QDR.
	if old.Speed == "FDR10" && now.Speed == "QDR" {
		old.Speed = now.Speed
	}
	return old.Rate() != "" && now.Rate() != "" && old.Rate() != now.Rate()
}

// match returns the node of now for each GUID of old that has one.
func match(old, now *Topology) (map[mad.GUID]*Node, error) {
	byLabel := map[string][]*Node{}
	for _, n := range now.Nodes {
		for _, label := range slices.Compact([]string{n.Label(), n.Description}) {
			byLabel[label] = append(byLabel[label], n)
		}
	}
	current, taken := map[mad.GUID]*Node{}, map[*Node]bool{}
	for _, n := range old.Nodes {
		found := now.Node(n.GUID)
		if n.planned {
			switch same := byLabel[n.Description]; len(same) {
			case 0:
				found = nil
			case 1:
				found = same[0]
			default:
				return nil, fmt.Errorf("the file gives node %.80q no GUID, and %d nodes are called that; tell them apart with --node-name-map", n.Description, len(same))
			}
		}
		if found == nil {
			continue
		}
		if taken[found] {
			return nil, fmt.Errorf("two nodes of the file stand for %v %.80q", found.GUID, found.Label())
		}
		current[n.GUID], taken[found] = found, true
	}
	return current, nil
}

func (n DiffNode) String() string {
	if n.GUID == 0 {
		return `"` + termtext.Line(n.Name) + `"`
	}
	return fmt.Sprintf(`%v "%s"`, n.GUID, termtext.Line(n.Name))
}

func (l DiffLink) String() string {
	return fmt.Sprintf("%v port %d -- %v port %d", l.A.DiffNode, l.A.Port, l.B.DiffNode, l.B.Port)
}

// WriteDiff prints a line for each difference, for a terminal.
func WriteDiff(w io.Writer, d *Diff) error {
	out := bufio.NewWriter(w)
	for _, n := range d.RemovedNodes {
		fmt.Fprintf(out, "- %s %v\n", n.Type, n)
	}
	for _, n := range d.AddedNodes {
		fmt.Fprintf(out, "+ %s %v\n", n.Type, n)
	}
	for _, l := range d.RemovedLinks {
		fmt.Fprintf(out, "- link %v\n", l)
	}
	for _, l := range d.AddedLinks {
		fmt.Fprintf(out, "+ link %v\n", l)
	}
	for _, l := range d.ChangedLinks {
		fmt.Fprintf(out, "! link %v: was %s, is %s\n", l, termtext.Line(l.OldRate), l.Rate)
	}
	if d.Count() == 0 {
		fmt.Fprintln(out, "No differences.")
	}
	return out.Flush()
}
