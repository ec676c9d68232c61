package fabric

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ParseTopology reads our JSON, or the format of ibnetdiscover and ibsim.
func ParseTopology(text string) (*Topology, error) {
	parse := parseNetfile
	for _, line := range lines(text) {
		if line[0] != '#' {
			if line[0] == '{' {
				parse = parseJSON
			}
			break
		}
	}
	t, err := parse(text)
	if err != nil {
		return nil, err
	}
	if err := t.validate(); err != nil {
		return nil, err
	}
	return t, nil
}

func checkVersion(version int) error {
	if version != FormatVersion {
		return fmt.Errorf("the topology is of format %d, and this version of verbena reads format %d", version, FormatVersion)
	}
	return nil
}

func parseJSON(text string) (*Topology, error) {
	// No line of JSON starts with "#", so those that do are someone's notes.
	var b strings.Builder
	for line := range strings.Lines(lineEnds.Replace(text)) {
		if strings.HasPrefix(strings.TrimSpace(line), "#") {
			line = "\n"
		}
		b.WriteString(line)
	}
	data := []byte(b.String())

	// The version decides how the rest is to be read.
	var head struct {
		Version *int `json:"format_version"`
	}
	if err := json.Unmarshal(data, &head); err != nil {
		return nil, explainJSON(b.String(), err)
	}
	if head.Version == nil {
		return nil, errors.New("the JSON has no format_version; save one with 'verbena fabric discover --json'")
	}
	if err := checkVersion(*head.Version); err != nil {
		return nil, err
	}
	t := newTopology()
	return t, explainJSON(b.String(), json.Unmarshal(data, t))
}

// explainJSON gives an error of package json its line, in the file's own terms.
func explainJSON(text string, err error) error {
	line := func(offset int64) int { return 1 + strings.Count(text[:min(max(int(offset)-1, 0), len(text))], "\n") }
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d: %w", line(syntax.Offset), err)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("line %d: %s cannot be the %.40s; write it as 'verbena fabric discover --json' does", line(wrong.Offset), wrong.Field, wrong.Value)
	}
	return err
}

// validate checks a topology from a file, and puts it in order.
func (t *Topology) validate() error {
	switch {
	case len(t.Nodes) == 0:
		return errors.New("the file has no nodes; save one with 'verbena fabric discover --json' or ibnetdiscover")
	case len(t.Nodes) > maxNodes:
		return fmt.Errorf("the file has %d nodes, and the limit is %d", len(t.Nodes), maxNodes)
	case slices.ContainsFunc(t.Nodes, func(n *Node) bool { return n == nil || slices.Contains(n.Ports, nil) }):
		return errors.New("a node or a port is null")
	}
	for i, l := range t.Links {
		if l.A.compare(l.B) > 0 {
			t.Links[i].A, t.Links[i].B = l.B, l.A
		}
	}
	t.sort()
	t.Links = slices.Compact(t.Links)
	for i, n := range t.Nodes {
		if _, known := netfileWords[n.Type]; !known {
			return fmt.Errorf("node %v is of type %.20q, not ca, switch or router", n.GUID, n.Type)
		}
		if i > 0 && t.Nodes[i-1].GUID == n.GUID {
			return fmt.Errorf("node %v is listed twice", n.GUID)
		}
		slices.SortFunc(n.Ports, func(a, b *Port) int { return int(a.Number) - int(b.Number) })
	}
	used := map[End]bool{}
	for _, l := range t.Links {
		for _, end := range slices.Compact([]End{l.A, l.B}) {
			if t.Node(end.Node) == nil {
				return fmt.Errorf("a link ends at %v, which is not among the nodes", end)
			}
			if used[end] {
				return fmt.Errorf("port %v has two links", end)
			}
			used[end] = true
		}
	}
	return nil
}
