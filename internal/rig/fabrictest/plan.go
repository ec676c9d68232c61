// Package fabrictest makes subnets for tests: a [Plan] of nodes and cables, a
// [Model] that plays it in this process, and a [Simulator] that runs it on ibsim
// with the real OpenSM.
//
//	model := fabrictest.NewModel(fabrictest.FatTree(4))
//	port, err := mad.Open(model, 0, mad.Options{})
package fabrictest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Plan is a subnet. The tester sits at its first node.
type Plan struct {
	Nodes  []*Node
	byName map[string]*Node
}

// Node is a node of a plan.
type Node struct {
	Name   string
	Switch bool
	Ports  int
	Cables map[int]End // by port
}

// End is a port of a node.
type End struct {
	Node string
	Port int
}

// Host adds a channel adapter.
func (p *Plan) Host(name string, ports int) *Plan { return p.add(&Node{Name: name, Ports: ports}) }

// Switch adds a switch.
func (p *Plan) Switch(name string, ports int) *Plan {
	return p.add(&Node{Name: name, Switch: true, Ports: ports})
}

func (p *Plan) add(n *Node) *Plan {
	if p.byName == nil {
		p.byName = map[string]*Node{}
	}
	n.Cables = map[int]End{}
	p.Nodes, p.byName[n.Name] = append(p.Nodes, n), n
	return p
}

// Cable joins two ports.
func (p *Plan) Cable(a string, aPort int, b string, bPort int) *Plan {
	p.byName[a].Cables[aPort], p.byName[b].Cables[bPort] = End{b, bPort}, End{a, aPort}
	return p
}

// Links returns the number of cables.
func (p *Plan) Links() int {
	ends := 0
	for _, n := range p.Nodes {
		ends += len(n.Cables)
	}
	return ends / 2
}

// FatTree returns three levels of switches that have k ports each: k³/4 hosts
// and 5k²/4 switches, which is 36 nodes for 4, and 1,863 for 18. The nodes are
// host0, leaf0, spine0, core0, and so on.
func FatTree(k int) *Plan {
	p, down := new(Plan), k/2
	name := func(level string, i int) string { return fmt.Sprint(level, i) }
	for i := range k * down * down {
		p.Host(name("host", i), 1)
	}
	for i := range k * down {
		p.Switch(name("leaf", i), k).Switch(name("spine", i), k)
	}
	for i := range down * down {
		p.Switch(name("core", i), k)
	}
	// Switch i of a level is number i%down in pod i/down.
	for i := range k * down {
		pod, place := i/down, i%down
		for j := range down {
			p.Cable(name("leaf", i), 1+j, name("host", i*down+j), 1)
			p.Cable(name("leaf", i), 1+down+j, name("spine", pod*down+j), 1+place)
			p.Cable(name("spine", i), 1+down+j, name("core", place*down+j), 1+pod)
		}
	}
	return p
}

// Netfile returns the plan as ibsim loads it.
func (p *Plan) Netfile() string {
	var b strings.Builder
	for _, n := range p.Nodes {
		kind := "Hca"
		if n.Switch {
			kind = "Switch"
		}
		fmt.Fprintf(&b, "%s\t%d %q\n", kind, n.Ports, n.Name)
		for _, port := range slices.Sorted(maps.Keys(n.Cables)) {
			fmt.Fprintf(&b, "[%d]\t%q[%d]\n", port, n.Cables[port].Node, n.Cables[port].Port)
		}
		b.WriteString("\n")
	}
	return b.String()
}
