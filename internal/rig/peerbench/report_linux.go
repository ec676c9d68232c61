package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strconv"
)

// samples holds each probe's microseconds a message, one for each round.
type samples map[probe][]float64

// median returns NaN if there are no values.
func median(values []float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// figure has three significant digits and no exponent.
func figure(v float64) string {
	return strconv.FormatFloat(v, 'f', max(0, 2-int(math.Floor(math.Log10(v)))), 64)
}

// cell returns a probe's median in the row's unit, and that with its range as text.
func (r row) cell(p probe, taken samples) (float64, string) {
	var values []float64
	for _, us := range taken[p] {
		values = append(values, r.unit.of(us, p.size))
	}
	if len(values) == 0 {
		return math.NaN(), "failed"
	}
	m := median(values)
	return m, fmt.Sprintf("%s (%s–%s)", figure(m), figure(slices.Min(values)), figure(slices.Max(values)))
}

func printTable(w io.Writer, rows []row, taken samples) {
	fmt.Fprintln(w, "| Path, test, size | Unit | Verbena | Peer | Which peer | Ratio | Goal | |\n|---|---|--:|--:|---|--:|---|---|")
	for _, r := range rows {
		judged, ourText := r.cell(r.ours, taken)
		var theirText, which, ratioText string
		if len(r.peers) > 0 {
			// NaN comes first, so a peer that failed voids the row.
			best := slices.MinFunc(r.peers, func(a, b probe) int { return cmp.Compare(median(taken[a]), median(taken[b])) })
			var theirs float64
			theirs, theirText = r.cell(best, taken)
			which = fmt.Sprintf("%s, `%s`", best.label, best.test)
			if judged /= theirs; !math.IsNaN(judged) {
				ratioText = fmt.Sprintf("%.2f", judged)
			}
		}
		goal, verdict := r.judge(judged)
		fmt.Fprintf(w, "| %s | %s | %s | %s | %s | %s | %s | %s |\n", r.name, r.unit, ourText, theirText, which, ratioText, goal, verdict)
	}
}

func (r row) judge(value float64) (goal, verdict string) {
	bound, met := "≥", value >= r.goal
	if r.unit == latency {
		bound, met = "≤", value <= r.goal
	}
	goal = fmt.Sprint(bound, " ", r.goal)
	switch {
	case math.IsNaN(value):
		return goal, "**not measured**"
	case r.goal == 0:
		return "", ""
	case met:
		return goal, "met"
	}
	return goal, "**missed**"
}

func (b *bench) printMethod(w io.Writer) {
	// What cannot be read shows as unknown.
	find := func(text []byte, pattern string) string {
		if m := regexp.MustCompile(pattern).FindSubmatch(text); m != nil {
			return string(m[1])
		}
		return "(unknown)"
	}
	cpuinfo, _ := os.ReadFile("/proc/cpuinfo")
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	ucx, _ := exec.Command("ucx_info", "-v").Output()
	libfabric, _ := exec.Command("fi_info", "--version").Output()
	const version = `(\d+\.\d+(?:\.\d+)?)`
	fmt.Fprintf(w, `
Hardware: %s, %d processors. Linux %s, %s, UCX %s, libfabric %s.

Method: two processes in a network namespace that has only loopback, each pinned to a processor of its own. Each
figure is the median of %d interleaved rounds, with the lowest and highest in brackets. The ratio is Verbena's
median over the peer's. Verbena runs "verbena perf" for %v, and the peers run ucx_perftest and fi_pingpong for
a fixed count. Over TCP, UCX runs with its default and with larger segments, and the better one counts. Latency is
the mean half round trip, and a GB is 10^9 bytes. Verbena's send-rate posts 64 requests at a time; UCX has no such
call. fi_pingpong has one message in flight, where the others stream. Loopback does no real segmentation, so the
UDP rows say nothing of a NIC.
`, find(cpuinfo, `model name\s*: (.*)`), runtime.NumCPU(), find(release, version), runtime.Version(),
		find(ucx, version), find(libfabric, version), b.rounds, b.duration)
}
