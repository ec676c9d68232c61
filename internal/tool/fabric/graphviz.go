package fabric

import (
	"bufio"
	"fmt"
	"io"
	"strings"
)

// In a label, Graphviz reads both backslash escapes and HTML entities.
var dotEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `&`, `&amp;`)

var dotShapes = map[NodeKind]string{CA: "ellipse", Switch: "box", Router: "diamond"}

// WriteGraphviz prints the topology in the DOT language.
func WriteGraphviz(w io.Writer, t *Topology) error {
	out := bufio.NewWriter(w)
	fmt.Fprintf(out, "// Verbena topology, format %d\ngraph fabric {\n", FormatVersion)
	for _, n := range t.Nodes {
		fmt.Fprintf(out, "\t\"%v\" [shape=%s, label=\"%s\\n%[1]v\"];\n", n.GUID, dotShapes[n.Type], dotEscaper.Replace(t.label(n.GUID)))
	}
	for _, l := range t.Links {
		fmt.Fprintf(out, "\t\"%v\" -- \"%v\" [taillabel=%d, headlabel=%d, label=\"%s\"];\n", l.A.Node, l.B.Node, l.A.Port, l.B.Port, l.Rate())
	}
	for i, u := range t.Unreachable {
		if u.Attribute == "NodeInfo" {
			fmt.Fprintf(out, "\tunreachable%d [shape=octagon, color=red, label=\"unreachable\"];\n", i)
			fmt.Fprintf(out, "\t\"%v\" -- unreachable%d [taillabel=%d, color=red, style=dashed];\n", u.Node, i, u.Port)
		}
	}
	fmt.Fprintln(out, "}")
	return out.Flush()
}
