package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/verbena/verbena/internal/rig/netns"
	"github.com/verbena/verbena/internal/rig/worker"
)

// A check has a count of regions, connections, QPs or processes, which -size scales.
type check struct {
	name        string
	full, least int
	run         func(ctx context.Context, count int, r *report) error
}

var checks = []check{
	{"regions", 1_000_000, 100, checkRegions},
	{"churn", 100_000, 100, checkChurn},
	{"idle-qps", 10_000, 100, checkIdleQPs},
	{"all-to-all", 100, 3, checkAllToAll},
	{"connections/one-process", 1000, 16, checkConnectionsOfOneProcess},
	{"connections/many-processes", 100, 8, checkConnectionsOfManyProcesses},
	{releaseCheck, 0, 0, checkRelease},
	{driversCheck, 0, 0, checkDrivers},
}

// needsHistory reports whether the check runs the released build.
func (c check) needsHistory() bool { return c.name == releaseCheck || c.name == driversCheck }

// services returns the workers' sides of the checks.
func services() []any {
	return []any{Runtime{}, new(Regions), new(Sockets), new(Idler), new(Mesh)}
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("scale: ")
	worker.Serve(services()...)
	size := flag.Float64("size", 1, "the `share` of each check's full size to run; fixed costs weigh more in a small run")
	timeout := flag.Duration("timeout", 10*time.Minute, "the time limit of each check")
	list := flag.Bool("list", false, "print the names of the chosen checks, and run none")
	chosen := slices.Clone(checks)
	filter := func(keep bool) func(string) error {
		return func(pattern string) error {
			names, err := regexp.Compile(pattern)
			if err == nil {
				chosen = slices.DeleteFunc(chosen, func(c check) bool { return names.MatchString(c.name) != keep })
			}
			return err
		}
	}
	flag.Func("run", "run only the checks whose name matches `regexp`", filter(true))
	flag.Func("skip", "leave out the checks whose name matches `regexp`", filter(false))
	flag.Parse()
	switch {
	case flag.NArg() > 0:
		usage("it takes no arguments")
	case len(chosen) == 0:
		usage("no check is chosen; -list alone names them")
	case math.IsNaN(*size) || *size <= 0 || *size > 1:
		usage("-size must be above 0, and at most 1")
	case *list:
		for _, c := range chosen {
			fmt.Println(c.name)
		}
	case !netns.Inside():
		status, err := runInNamespace(chosen)
		if err != nil {
			log.Fatal(err)
		}
		os.Exit(status)
	default:
		if err := netns.Prepare(); err != nil {
			log.Fatal(err)
		}
		if err := runChecks(os.Stdout, chosen, *size, *timeout); err != nil {
			log.Fatal(err)
		}
	}
}

func usage(problem string) {
	log.Print(problem)
	flag.Usage()
	os.Exit(2)
}

// runInNamespace first builds what the checks need, while there is a network.
func runInNamespace(chosen []check) (int, error) {
	if slices.ContainsFunc(chosen, check.needsHistory) {
		dir, err := os.MkdirTemp("", "verbena-scale")
		if err != nil {
			return 0, err
		}
		defer func() { _ = os.RemoveAll(dir) }() // the verdict does not depend on it
		if err := errors.Join(buildBoth(dir, releasedCommit), os.Setenv(buildsVariable, dir)); err != nil {
			return 0, err
		}
		if slices.ContainsFunc(chosen, func(c check) bool { return c.name == driversCheck }) {
			if err := buildDrivers(dir); err != nil {
				return 0, err
			}
		}
	}
	return netns.Rerun()
}

// runChecks runs them all, even if one fails.
func runChecks(out io.Writer, chosen []check, size float64, timeout time.Duration) error {
	var failed []string
	for _, c := range chosen {
		fmt.Fprintln(out, "---", c.name)
		start := time.Now()
		r := &report{out: out}
		ctx, cancel := context.WithTimeoutCause(context.Background(), timeout, fmt.Errorf("not finished after %v", timeout))
		err := c.run(ctx, max(c.least, int(math.Round(size*float64(c.full)))), r)
		cancel()
		verdict := "ok"
		if err != nil {
			fmt.Fprintln(out, err)
		}
		if err != nil || r.failed {
			verdict = "FAILED"
			failed = append(failed, c.name)
		}
		fmt.Fprintf(out, "--- %s %s in %.1f s\n", c.name, verdict, time.Since(start).Seconds())
	}
	if len(failed) > 0 {
		return fmt.Errorf("failed: %v", failed)
	}
	return nil
}
