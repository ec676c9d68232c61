package fabric

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/verbena/verbena/mad"
)

// The words of the topology file that ibnetdiscover prints and ibsim loads.
var netfileWords = map[NodeKind]struct{ record, guid, prefix string }{
	Switch: {"Switch", "switchguid", "S"},
	CA:     {"Ca", "caguid", "H"},
	Router: {"Rt", "rtguid", "R"},
}

const netfileMark = "# Verbena topology, format "

// WriteNetfile prints the topology as ibnetdiscover does, so that ibsim and
// other tools load it.
func WriteNetfile(w io.Writer, t *Topology) error {
	out := bufio.NewWriterSize(w, 64<<10)
	fmt.Fprintf(out, "#\n%s%d\n#\n", netfileMark, FormatVersion)
	if origin := t.Node(t.Origin.Node); origin != nil {
		fmt.Fprintf(out, "# Initiated from node %016x port %016x\n", uint64(origin.GUID), uint64(origin.addressOf(t.Origin.Port).GUID))
	}
	cables, peers := t.cables(), make(map[mad.GUID]netfilePeer, len(t.Nodes))
	for _, n := range t.Nodes {
		// On a port's line ibsim takes any "=" for an option, even in a comment.
		peers[n.GUID] = netfilePeer{n, netfileID(n), strings.ReplaceAll(netfileText(n.Label()), "=", "-")}
	}
	for _, kind := range []NodeKind{Switch, CA, Router} {
		for _, n := range t.Nodes {
			if n.Type != kind {
				continue
			}
			writeNetfileNode(out, n)
			for _, p := range n.Ports {
				if link, ok := cables[End{n.GUID, p.Number}]; ok {
					writeNetfilePort(out, n, p, peers[link.B.Node], link)
				}
			}
		}
	}
	return out.Flush()
}

func netfileID(n *Node) string {
	return fmt.Sprintf("%s-%016x", netfileWords[n.Type].prefix, uint64(n.GUID))
}

func writeNetfileNode(out *bufio.Writer, n *Node) {
	words := netfileWords[n.Type]
	fmt.Fprintf(out, "\nvendid=%#x\ndevid=%#x\n", n.VendorID, n.DeviceID)
	if n.SystemImageGUID != 0 {
		fmt.Fprintf(out, "sysimgguid=%#x\n", uint64(n.SystemImageGUID))
	}
	fmt.Fprintf(out, "%s=%#x", words.guid, uint64(n.GUID))
	port0 := n.addressOf(0)
	if n.Type == Switch {
		fmt.Fprintf(out, "(%x)", uint64(port0.GUID))
	}
	fmt.Fprintf(out, "\n%s\t%d \"%s\"\t\t# \"%s\"", words.record, n.NumPorts, netfileID(n), netfileText(n.Label()))
	if n.Type == Switch {
		kind := "base"
		if n.EnhancedPort0 {
			kind = "enhanced"
		}
		fmt.Fprintf(out, " %s port 0 lid %d lmc %d", kind, port0.LID, port0.LMC)
	}
	fmt.Fprintln(out)
}

// netfilePeer is a node as the lines of its neighbours' ports name it.
type netfilePeer struct {
	*Node
	id, label string
}

func writeNetfilePort(out *bufio.Writer, n *Node, p *Port, peer netfilePeer, link Link) {
	remote := peer.addressOf(link.B.Port)
	var ownGUID, ownAddress, peerGUID string
	if peer.Type != Switch {
		peerGUID = fmt.Sprintf("(%x) ", uint64(remote.GUID))
	}
	if n.Type != Switch {
		ownGUID, ownAddress = fmt.Sprintf("(%x) ", uint64(p.GUID)), fmt.Sprintf("lid %d lmc %d ", p.LID, p.LMC)
		if peerGUID != "" {
			peerGUID = " " + peerGUID
		}
	}
	fmt.Fprintf(out, "[%d]%s\t\"%s\"[%d]%s\t\t# %s\"%s\" lid %d %s%s\n", p.Number, ownGUID, peer.id, link.B.Port, peerGUID,
		ownAddress, peer.label, remote.LID, cmp.Or(link.Width, "??"), cmp.Or(link.Speed, "???"))
}

// netfileText returns a label as the format can hold it, which has no escapes:
// without quotes or control characters, and no longer than a description.
func netfileText(label string) string {
	const maxBytes = 64
	var b strings.Builder
	for _, r := range label {
		switch {
		case r == '"':
			r = '\''
		case r == utf8.RuneError || !unicode.IsGraphic(r):
			r = ' '
		}
		if b.Len()+utf8.RuneLen(r) > maxBytes {
			break
		}
		b.WriteRune(r)
	}
	return b.String()
}
