// Package leakcheck fails a package's tests if they leave a goroutine or a
// descriptor behind.
package leakcheck

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/verbena/verbena/internal/spin"
)

// Main is the whole of a TestMain.
func Main(m *testing.M) {
	before := descriptors()
	status := m.Run()
	// A fuzzing run has workers and pipes of its own.
	fuzzing := slices.ContainsFunc(os.Args, func(arg string) bool { return strings.HasPrefix(arg, "-test.fuzz") })
	if status != 0 || fuzzing {
		os.Exit(status)
	}
	if err := goleak.Find(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		status = 1
	}
	for _, open := range descriptors() {
		if !slices.Contains(before, open) {
			fmt.Fprintln(os.Stderr, "leaked descriptor", open)
			status = 1
		}
	}
	os.Exit(status)
}

// descriptors lists the open descriptors, on systems that have /proc.
func descriptors() (open []string) {
	if r, w, err := os.Pipe(); err == nil { // this starts the netpoller, which keeps two
		_, _ = r.Close(), w.Close()
	}
	spin.Cede() // this keeps one
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		if target, err := os.Readlink("/proc/self/fd/" + entry.Name()); err == nil {
			open = append(open, entry.Name()+" -> "+target)
		}
	}
	return open
}
