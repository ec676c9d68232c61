package fabric

import (
	"context"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"strings"
	"text/tabwriter"

	"github.com/verbena/verbena/internal/termtext"
	"github.com/verbena/verbena/mad"
)

// PortReport is the PortInfo of one port, and whose it is.
type PortReport struct {
	GUID        mad.GUID `json:"guid"` // the node's
	Type        NodeKind `json:"type"`
	Description string   `json:"description"`
	Name        string   `json:"name,omitempty"`
	Port        uint8    `json:"port"`
	Speed       string   `json:"speed,omitempty"` // of a link that is up
	// Fields is Info for JSON: every field but the M_Key.
	Fields map[string]any `json:"port_info"`
	Info   mad.PortInfo   `json:"-"`
}

// PortInfo reads the PortInfo of a port.
func (c *Client) PortInfo(ctx context.Context, sel Selector, names NameMap) (*PortReport, error) {
	l, err := c.locate(ctx, sel)
	if err != nil {
		return nil, err
	}
	r := &PortReport{
		GUID: l.info.NodeGUID, Type: nodeKinds[l.info.Type], Description: string(l.description), Name: names[l.info.NodeGUID],
		Port: l.port, Fields: map[string]any{},
	}
	if err := c.get(ctx, mad.ClassSubnet, getRequest(l.target, mad.AttrPortInfo, l.port), &r.Info); err != nil {
		return nil, err
	}
	var port0 *mad.PortInfo
	if r.Type == Switch && l.port != 0 {
		port0 = new(mad.PortInfo)
		if err := c.get(ctx, mad.ClassSubnet, getRequest(l.target, mad.AttrPortInfo, 0), port0); err != nil {
			return nil, err
		}
	}
	if speed := r.Info.Speed(port0); speed != 0 && r.Info.PhysicalState == mad.PhysicalLinkUp {
		r.Speed = speed.String()
	}
	for _, f := range portFields(&r.Info) {
		r.Fields[snakeCase(f.name)] = f.value
	}
	return r, nil
}

type portField struct {
	name  string
	value any // a number, a bool, a string, or a list of names
}

// portFields lists the fields in the attribute's order. The M_Key is a secret.
func portFields(info *mad.PortInfo) []portField {
	var fields []portField
	for f, v := range reflect.ValueOf(*info).Fields() {
		if !f.IsExported() || f.Name == "MKey" {
			continue
		}
		switch value := v.Interface().(type) {
		case mad.CapabilityMask, mad.PortCaps2:
			names := []string{}
			if !v.IsZero() {
				names = strings.Split(fmt.Sprint(value), "|")
			}
			fields = append(fields, portField{f.Name, fmt.Sprintf("0x%0*x", 2*f.Type.Size(), v.Uint())}, portField{f.Name + "Names", names})
		case fmt.Stringer:
			text := value.String()
			if v.Uint() == 0 {
				text = "0"
			}
			fields = append(fields, portField{f.Name, text})
		case uint64:
			fields = append(fields, portField{f.Name, fmt.Sprintf("0x%016x", value)})
		default:
			fields = append(fields, portField{f.Name, value})
		}
	}
	return fields
}

// word matches the words of a field's name. "MKey" and "VLs" are one each.
var word = regexp.MustCompile(`[MPQ]Key|VLs|SM|VL|LID|LMC|GUID|GID|MTU|HOQ|[A-Z][a-z]*[0-9]*`)

func snakeCase(name string) string {
	return strings.ToLower(strings.Join(word.FindAllString(name, -1), "_"))
}

// WritePortInfo prints a report for a terminal.
func WritePortInfo(w io.Writer, r *PortReport) error {
	var b strings.Builder
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	node := Node{Name: r.Name, Description: r.Description}
	fmt.Fprintf(&b, "Port %d of %s %v \"%s\"\n", r.Port, r.Type, r.GUID, termtext.Line(node.Label()))
	if r.Speed != "" {
		fmt.Fprintf(table, "Link\t%v %s\n", r.Info.LinkWidthActive, r.Speed)
	}
	for _, f := range portFields(&r.Info) {
		names, isList := f.value.([]string)
		if !isList {
			fmt.Fprintf(table, "%s\t%v\n", f.name, f.value)
		}
		for _, name := range names {
			fmt.Fprintf(table, "\t  %s\n", name)
		}
	}
	if err := table.Flush(); err != nil {
		return err
	}
	_, err := io.WriteString(w, b.String())
	return err
}
