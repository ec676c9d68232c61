package fabric

import (
	"bufio"
	"fmt"
	"io"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/verbena/verbena/internal/termtext"
)

// WriteCounters prints a report for a terminal.
func WriteCounters(w io.Writer, r *CounterReport) error {
	out := bufio.NewWriter(w)
	for i, p := range r.Ports {
		if i > 0 {
			fmt.Fprintln(out)
		}
		if p.GID.IsZero() {
			fmt.Fprintf(out, "Port %d of %v \"%s\", LID %d\n", p.Port, p.GUID, termtext.Line(p.label()), p.LID)
		} else {
			fmt.Fprintf(out, "Port %d at GID %v\n", p.Port, p.GID)
		}
		for _, k := range counterKinds {
			value, ok := p.Counters[k.name]
			if !ok {
				continue
			}
			fmt.Fprintf(out, "  %-28s %d", k.name, value)
			if k.words {
				fmt.Fprintf(out, " (%s bytes)", inBytes(value))
			}
			if slices.Contains(p.Saturated, k.name) {
				fmt.Fprint(out, " (saturated)")
			}
			fmt.Fprintln(out)
		}
		if p.Reset {
			fmt.Fprintln(out, "  These counters have now been reset.")
		}
		if p.Error != "" {
			fmt.Fprintln(out, "  Failed:", termtext.Line(p.Error))
		}
	}
	if len(r.Ports) == 0 {
		fmt.Fprintln(out, "No port has a counter to show.")
	}
	return out.Flush()
}

// inBytes returns a count of 4-byte words in bytes, which can pass 64 bits.
func inBytes(words uint64) string {
	n := new(big.Int).SetUint64(words)
	return n.Lsh(n, 2).String()
}

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// WritePrometheus prints a report in the text format of Prometheus.
func WritePrometheus(w io.Writer, r *CounterReport) error {
	out := bufio.NewWriter(w)
	labels := make([]string, len(r.Ports))
	for i, p := range r.Ports {
		labels[i] = fmt.Sprintf(`guid="%v",port="%d",node="%s"`, p.GUID, p.Port, labelEscaper.Replace(termtext.Line(p.label())))
		if !p.GID.IsZero() {
			labels[i] += fmt.Sprintf(`,gid="%v"`, p.GID)
		}
	}
	family := func(name, kind, help string, value func(*PortCounters) (string, bool)) {
		header := fmt.Sprintf("# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind)
		for i, p := range r.Ports {
			if text, ok := value(p); ok {
				fmt.Fprintf(out, "%s%s{%s} %s\n", header, name, labels[i], text)
				header = ""
			}
		}
	}
	for _, k := range counterKinds {
		name, format := k.name, func(n uint64) string { return strconv.FormatUint(n, 10) }
		if k.words {
			name, format = name+"_bytes", inBytes
		}
		family("verbena_port_"+name+"_total", "counter", k.help, func(p *PortCounters) (string, bool) {
			value, ok := p.Counters[k.name]
			return format(value), ok
		})
	}
	family("verbena_port_saturated_counters", "gauge", "Counters that have stopped at their largest value.", func(p *PortCounters) (string, bool) {
		return strconv.Itoa(len(p.Saturated)), len(p.Counters) > 0
	})
	family("verbena_port_answered", "gauge", "Whether the port's performance agent did all that was asked.", func(p *PortCounters) (string, bool) {
		if p.Error != "" {
			return "0", true
		}
		return "1", true
	})
	const unreachable = "verbena_fabric_unreachable"
	fmt.Fprintf(out, "# HELP %s Queries of the sweep that failed.\n# TYPE %[1]s gauge\n%[1]s %d\n", unreachable, len(r.Unreachable))
	return out.Flush()
}
