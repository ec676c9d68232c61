package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"github.com/verbena/verbena/internal/spin"
)

const (
	heap = iota
	resident
	mappings
	descriptors
	goroutines
)

// gauges names what is measured, and how far it may rise without being a leak.
// A device's scratch space can keep a few closed regions on the heap.
var gauges = [...]struct {
	name  string
	slack int
}{
	heap: {"KiB heap", 8 << 10}, resident: {"KiB resident", 32 << 10}, mappings: {"mappings", 200},
	descriptors: {"descriptors", 2}, goroutines: {"goroutines", 2},
}

// sample holds the gauges. Those that come from /proc are 0 without it.
type sample [len(gauges)]int

func measure() (s sample) {
	if r, w, err := os.Pipe(); err == nil { // starts the netpoller, which keeps its descriptors
		_, _ = r.Close(), w.Close()
	}
	spin.Cede()  // keeps one too
	runtime.GC() // what has a finalizer takes two collections
	debug.FreeOSMemory()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	var size, pages int
	statm, _ := os.ReadFile("/proc/self/statm")
	_, _ = fmt.Sscan(string(statm), &size, &pages)
	maps, _ := os.ReadFile("/proc/self/maps")
	fds, _ := os.ReadDir("/proc/self/fd")
	return sample{
		heap: int(stats.HeapAlloc >> 10), resident: pages * (os.Getpagesize() >> 10), mappings: bytes.Count(maps, []byte("\n")),
		descriptors: len(fds), goroutines: runtime.NumGoroutine(),
	}
}

func (s sample) String() string {
	var parts []string
	for i, gauge := range gauges {
		parts = append(parts, fmt.Sprint(s[i], " ", gauge.name))
	}
	return strings.Join(parts, ", ")
}

// checkFlat compares the least of the last quarter with the most of the first.
func checkFlat(samples []sample) (err error) {
	quarter := (len(samples) + 3) / 4
	for i, gauge := range gauges {
		early, late := 0, samples[len(samples)-1][i]
		for n := range quarter {
			early, late = max(early, samples[n][i]), min(late, samples[len(samples)-1-n][i])
		}
		if late > early+gauge.slack {
			err = errors.Join(err, fmt.Errorf("a leak: from %d to %d %s", early, late, gauge.name))
		}
	}
	return err
}

// checkReturned is for when all is closed. Goroutines take a moment to end.
func checkReturned(before sample) error {
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		now := measure()
		if now[descriptors] <= before[descriptors] && now[goroutines] <= before[goroutines] {
			return nil
		}
		if time.Since(start) > 10*time.Second {
			return fmt.Errorf("a leak: %v at the start, and %v with all closed", before, now)
		}
	}
}
