package main

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/verbena/verbena/internal/rig/netns"
	"github.com/verbena/verbena/internal/rig/worker"
)

// The goals.
const (
	leastRatio    = 0.8
	mostSentAgain = 0.15
	leastShare    = 1.0 / 3
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("netbench: ")
	worker.Serve(new(Node), Relay{})
	var b bench
	filter := regexp.MustCompile("")
	flag.IntVar(&b.rounds, "rounds", 1, "how often to take each measurement; the tables have the medians")
	flag.StringVar(&b.tcp, "tcp", defaultAlgorithm(), "the congestion control to run beside Reno")
	flag.Func("run", "measure only the rows whose `name` matches this regular expression", func(s string) (err error) {
		filter, err = regexp.Compile(s)
		return err
	})
	flag.Parse()
	chosen := slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return !filter.MatchString(r.name) })
	if flag.NArg() > 0 || b.rounds < 1 || len(chosen) == 0 {
		flag.Usage()
		fmt.Fprintln(os.Stderr, "Rows:")
		for _, r := range rows {
			fmt.Fprintf(os.Stderr, "  %-16s%s\n", r.name, r.title)
		}
		os.Exit(2)
	}
	if !netns.Inside() {
		status, err := netns.Rerun()
		if err != nil {
			log.Fatal(err)
		}
		os.Exit(status)
	}
	if err := netns.Prepare(); err != nil {
		log.Fatal(err)
	}
	b.run(chosen)
	if b.missed > 0 {
		log.Printf("%d figures, marked with !, miss their goal", b.missed)
	}
}

func defaultAlgorithm() string {
	name, err := os.ReadFile("/proc/sys/net/ipv4/tcp_congestion_control")
	if err != nil {
		return reno
	}
	return strings.TrimSpace(string(name))
}

type bench struct {
	rounds int
	tcp    string
	missed int
}

func (b *bench) run(chosen []row) {
	var alone, shared []string
	for _, r := range chosen {
		if !r.shared {
			alone = append(alone, b.rates(r))
			continue
		}
		for _, algorithm := range slices.Compact([]string{reno, b.tcp}) {
			shared = append(shared, b.shares(r, algorithm))
		}
	}
	printTable("Mbit/s, with the ratio to TCP and the share of packets sent again:",
		"| Path | TCP Reno | TCP "+b.tcp+" | Writes | Reads | `rsocket` |\n|---|--:|--:|--:|--:|--:|", alone)
	printTable("The share beside one TCP flow:", "| Path | Beside | TCP Reno | Writes | Reads | `rsocket` |\n|---|---|--:|--:|--:|--:|", shared)
}

func printTable(caption, header string, lines []string) {
	if len(lines) > 0 {
		fmt.Printf("\n%s\n\n%s\n%s\n", caption, header, strings.Join(lines, "\n"))
	}
}

// rates returns a line of the first table. The yardstick is the better TCP, but Reno
// where there is random loss: an algorithm that ignores loss is in another class there.
func (b *bench) rates(r row) string {
	plain, usual := b.median(r, reno).mbits, b.median(r, b.tcp).mbits
	yardstick := plain
	if r.Loss == 0 {
		yardstick = max(plain, usual)
	}
	line := fmt.Sprintf("| %s | %s | %s |", r.title, rate(plain), rate(usual))
	for _, kind := range deviceKinds {
		m := b.median(r, kind)
		ratio := m.mbits / yardstick
		line += fmt.Sprintf(" %s (%.2f, %.1f%%)%s |", rate(m.mbits), ratio, 100*m.sentAgain, b.mark(ratio >= leastRatio && m.sentAgain < mostSentAgain))
	}
	return line
}

func rate(mbits float64) string {
	if mbits < 10 {
		return fmt.Sprintf("%.1f", mbits)
	}
	return fmt.Sprintf("%.0f", mbits)
}

// shares returns a line of the second table. Reno's share shows what the path and the
// other flow leave to any sender that yields to loss.
func (b *bench) shares(r row, algorithm string) string {
	line := fmt.Sprintf("| %s | %s | %.2f |", r.title, algorithm, b.median(r, reno, algorithm).share)
	for _, kind := range deviceKinds {
		share := b.median(r, kind, algorithm).share
		line += fmt.Sprintf(" %.2f%s |", share, b.mark(min(share, 1-share) >= leastShare))
	}
	return line
}

func (b *bench) mark(met bool) string {
	if met {
		return ""
	}
	b.missed++
	return " !"
}

// median returns the round with the middle rate.
func (b *bench) median(r row, kinds ...string) result {
	results := make([]result, b.rounds)
	for i := range results {
		m, err := measure(r, kinds...)
		if err != nil {
			log.Fatalf("%s, %s: %v", r.name, kinds[0], err)
		}
		log.Printf("%s, %s: %s Mbit/s", r.name, strings.Join(kinds, " beside "), rate(m.mbits))
		results[i] = m
	}
	slices.SortFunc(results, func(x, y result) int { return cmp.Compare(x.mbits, y.mbits) })
	return results[len(results)/2]
}
