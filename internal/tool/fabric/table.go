package fabric

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/verbena/verbena/internal/termtext"
	"github.com/verbena/verbena/mad"
)

// WriteTable prints the nodes and the links for a terminal.
func WriteTable(w io.Writer, t *Topology) error {
	out := bufio.NewWriter(w)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "GUID\tTYPE\tLID\tPORTS\tROUTE\tNAME")
	count := map[NodeKind]int{}
	for _, n := range t.Nodes {
		count[n.Type]++
		var lids []string
		for _, p := range n.Ports {
			if p.LID != 0 {
				lids = append(lids, strconv.Itoa(int(p.LID)))
			}
		}
		fmt.Fprintf(table, "%v\t%s\t%s\t%d\t%v\t%s\n", n.GUID, n.Type, cmp.Or(strings.Join(lids, ","), "-"), n.NumPorts, n.Route, termtext.Line(n.Label()))
	}
	fmt.Fprintln(table, "\nGUID\tNAME\tPORT\tRATE\tPEER GUID\tPEER NAME\tPEER PORT")
	for _, l := range t.Links {
		fmt.Fprintf(table, "%v\t%s\t%d\t%s\t%v\t%s\t%d\n", l.A.Node, t.label(l.A.Node), l.A.Port, cmp.Or(l.Rate(), "-"), l.B.Node, t.label(l.B.Node), l.B.Port)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	fmt.Fprintf(out, "\nNodes: %d (switches: %d, adapters: %d, routers: %d). Links: %d.\n", len(t.Nodes), count[Switch], count[CA], count[Router], len(t.Links))
	return out.Flush()
}

// label returns a node's label as it may go to a terminal.
func (t *Topology) label(guid mad.GUID) string {
	if n := t.Node(guid); n != nil {
		return termtext.Line(n.Label())
	}
	return ""
}

// describe says in one line, fit for a terminal, what could not be read.
func (t *Topology) describe(u Unreachable) string {
	what := u.Attribute + " at"
	if u.Attribute == "NodeInfo" {
		what = "the node beyond"
	}
	return termtext.Line(fmt.Sprintf(`%s port %d of %v "%s" (route %v): %s`, what, u.Port, u.Node, t.label(u.Node), u.Route, u.Reason))
}

// WriteUnreachable prints what the sweep could not read, for a terminal.
func WriteUnreachable(w io.Writer, t *Topology) error {
	out := bufio.NewWriter(w)
	for _, u := range t.Unreachable {
		fmt.Fprintln(out, "unreachable:", t.describe(u))
	}
	return out.Flush()
}
