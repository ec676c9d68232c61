package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

const driversCheck = "release/drivers"

// buildDrivers adds to the builds in dir what checkDrivers runs. The released tree is
// there already.
func buildDrivers(dir string) error {
	root, err := output("", "git", "rev-parse", "--show-toplevel")
	if err != nil {
		return err
	}
	source := filepath.Join(dir, "source")
	loopback := filepath.Join(source, "examples/loopback")
	testdata := filepath.Join(root, "internal/rig/scale/testdata")
	// A workspace joins the released example, with its go.mod as it is, to either library.
	in := func(build string, args ...string) []string {
		return append([]string{"env", "GOWORK=" + filepath.Join(dir, build, "go.work"), "go", "-C", loopback}, args...)
	}
	into := func(build string, packages ...string) []string {
		return in(build, append([]string{"build", "-trimpath", "-buildvcs=false", "-o", filepath.Join(dir, build) + "/"}, packages...)...)
	}
	const module = "github.com/verbena/verbena"
	const rxePlugin = module + "/cmd/verbena-driver-rxe"
	for _, args := range [][]string{
		{"cp", "-R", testdata + "/consumer", testdata + "/grown", testdata + "/verbena-driver-loopback", filepath.Join(loopback, "cmd")},
		in(released, "work", "init", source, loopback, filepath.Join(source, "examples/thermal")),
		in(current, "work", "init", root, loopback, filepath.Join(root, "examples/thermal")),
		in(current, "work", "edit", "-replace", module+"@v0.0.0="+root),
		into(released, rxePlugin, "./cmd/consumer", "./cmd/verbena-driver-loopback", "example.com/thermal/cmd/verbena-driver-acme"),
		into(current, rxePlugin, "./cmd/consumer", "./cmd/grown"),
		in(current, "test", "-c", "-trimpath", "-buildvcs=false", "-vet=off", "-o", filepath.Join(dir, current, "loopback.test"), "."),
	} {
		if _, err := output(root, args...); err != nil {
			return err
		}
	}
	return nil
}

// A trial is a command that must succeed, and print at least some lines of a kind.
// It runs in the directory of the released examples/loopback.
type trial struct {
	name, command string
	line          string
	least         int
}

const (
	passedCase = `"status": *"passed"`
	suiteOn    = "verbena conform --json --plugin-timeout 1m --plugin "
)

// trials has two lists, which run at once.
var trials = [2][]trial{{
	{"the suite on the released plugin", "NEW/" + suiteOn + "OLD/verbena-driver-rxe --device plugin:rxe_user", passedCase, 1200},
	{"the suite on the released loopback", "NEW/loopback.test -test.v -test.run ^TestConformance$", `--- PASS: TestConformance/`, 300},
	{"what came after 1.0 is refused by them", "NEW/grown OLD", `^ok `, 10},
}, {
	{"the released suite on today's plugin", "OLD/" + suiteOn + "NEW/verbena-driver-rxe --device plugin:rxe_user", passedCase, 1200},
	{"the suite on the released loopback as a plugin", "NEW/" + suiteOn + "OLD/verbena-driver-loopback --device plugin:loop0 --waivers waivers.yaml", passedCase, 300},
	{"a released program on today's plugin", "OLD/consumer NEW/verbena-driver-rxe", `^verbs 1\.0$`, 1},
	{"the same program, built today", "NEW/consumer NEW/verbena-driver-rxe", `^verbs 1\.[1-9]`, 1},
}}

// checkDrivers has today's hosts use released drivers, and the other way round.
func checkDrivers(ctx context.Context, _ int, r *report) error {
	fmt.Fprintln(r.out, "Each figure is the cases or calls that went as they must.")
	var (
		mu      sync.Mutex // guards r and errs
		errs    []error
		running sync.WaitGroup
	)
	for _, list := range trials {
		running.Go(func() {
			for _, t := range list {
				count, err := t.run(ctx, os.Getenv(buildsVariable))
				mu.Lock()
				if err != nil {
					errs = append(errs, fmt.Errorf("%s: %w", t.name, err))
				} else {
					r.show(t.name, float64(count))
				}
				mu.Unlock()
			}
		})
	}
	running.Wait()
	return errors.Join(errs...)
}

func (t trial) run(ctx context.Context, dir string) (int, error) {
	paths := strings.NewReplacer("OLD", filepath.Join(dir, released), "NEW", filepath.Join(dir, current))
	args := strings.Fields(t.command)
	for i := range args {
		args[i] = paths.Replace(args[i])
	}
	var complaints strings.Builder
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir = filepath.Join(dir, "source/examples/loopback")
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		failedTests := regexp.MustCompile(`--- FAIL.*`).FindAllString(string(out), -1)
		return 0, fmt.Errorf("%w\n%s%s%s", errors.Join(err, context.Cause(ctx)), &complaints, failures(out), strings.Join(failedTests, "\n"))
	}
	count := len(regexp.MustCompile("(?m)"+t.line).FindAllIndex(out, -1))
	if count < t.least {
		return 0, fmt.Errorf("it succeeded, but %d lines match %q, and %d should: %.200s", count, t.line, t.least, out)
	}
	return count, nil
}
