package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/verbena/verbena/internal/termtext"
)

func printDevices(w io.Writer, devices []deviceReport) error {
	table := newTable(w)
	// Most of these values come from a driver, which may be a plugin.
	row := func(indent int, name, value string) {
		fmt.Fprintf(table, "%*s%s\t%s\n", 2*indent, "", termtext.Line(name), termtext.Line(strings.TrimSpace(value)))
	}
	rows := func(indent int, ps properties) {
		for _, p := range ps {
			row(indent, p.name, fmt.Sprint(p.value))
		}
	}
	for i, d := range devices {
		if i > 0 {
			fmt.Fprintln(table)
		}
		row(0, d.FullName(), d.Description)
		for _, h := range d.Interfaces {
			row(1, "interface", fmt.Sprintf("%s %v (%v)", h.Name, h.Version, h.GUID))
		}
		rows(1, d.Attributes)
		for _, p := range d.Ports {
			row(1, fmt.Sprint("port ", p.Number), fmt.Sprintf("%s, %s, MTU %d", p.State, p.LinkLayer, p.MTU))
			for _, g := range p.GIDs {
				row(2, fmt.Sprint("GID ", g.Index), fmt.Sprintf("%v (%s) %s", g.GID, g.Type, g.Netdev))
			}
			rows(2, p.Attributes)
			for _, name := range slices.Sorted(maps.Keys(p.Counters)) {
				row(2, "counter "+name, fmt.Sprint(p.Counters[name]))
			}
		}
		if d.Error != "" {
			row(1, "error", d.Error)
		}
	}
	return table.Flush()
}
