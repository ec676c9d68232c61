// Package memlock explains RLIMIT_MEMLOCK, against which the kernel counts all
// memory that it pins for a device.
//
//	err = memlock.Explain(err, length)
package memlock

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// Unlimited is the value of a limit that is not set.
const Unlimited = math.MaxUint64

// State is how the process stands towards the limit. Sizes are in bytes.
type State struct {
	Limit, HardLimit uint64
	Pinned           uint64
	// Exempt is set if the process has CAP_IPC_LOCK where it counts, in the
	// first user namespace.
	Exempt bool
}

const capIPCLock = 14

// Read returns the state of this process, from the procfs at that root.
func Read(proc string) (State, error) {
	files := map[string]string{}
	for _, name := range []string{"limits", "status", "uid_map"} {
		text, err := os.ReadFile(filepath.Join(proc, "self", name))
		if err != nil && name != "uid_map" { // a kernel without user namespaces has no map
			return State{}, err
		}
		files[name] = string(text)
	}
	limit := func(field int) uint64 {
		n, err := strconv.ParseUint(after(files["limits"], "Max locked memory", field), 10, 64)
		if err != nil {
			return Unlimited
		}
		return n
	}
	pinned, _ := strconv.ParseUint(after(files["status"], "VmPin:", 0), 10, 64)
	caps, _ := strconv.ParseUint(after(files["status"], "CapEff:", 0), 16, 64)
	ids := strings.Join(strings.Fields(files["uid_map"]), " ")
	first := ids == "" || ids == "0 0 4294967295"
	return State{Limit: limit(0), HardLimit: limit(1), Pinned: pinned << 10, Exempt: first && caps>>capIPCLock&1 != 0}, nil
}

// after returns a field of the line that starts with label.
func after(text, label string, field int) string {
	for line := range strings.Lines(text) {
		if rest, found := strings.CutPrefix(line, label); found && len(strings.Fields(rest)) > field {
			return strings.Fields(rest)[field]
		}
	}
	return ""
}

// Remedy says how to lift the limit.
func (s State) Remedy() string {
	if s.HardLimit == Unlimited {
		return "run `ulimit -l unlimited` before the program"
	}
	return "raise the limit (`ulimit -l unlimited` once limits.conf allows it, LimitMEMLOCK=infinity for systemd, `--ulimit memlock=-1` for Docker), or grant CAP_IPC_LOCK"
}

// Explain adds the limit, the request and the remedy to the error of a command
// that pins request bytes, if the limit can be its cause. A request of 0 stands
// for one whose size only the device's provider knows.
func Explain(err error, request uint64) error {
	if !errors.Is(err, syscall.ENOMEM) && !errors.Is(err, syscall.EPERM) {
		return err
	}
	state, readErr := Read("/proc")
	if readErr != nil {
		return err
	}
	return state.Explain(err, request)
}

// Explain is like the function of that name, for a process in this state.
func (s State) Explain(err error, request uint64) error {
	// The kernel counts whole pages, and a range may touch one more at each end.
	slack := 2 * uint64(os.Getpagesize())
	room := s.Limit - min(s.Limit, s.Pinned+slack)
	switch {
	case s.Exempt, s.Limit == Unlimited, s.Limit != 0 && errors.Is(err, syscall.EPERM):
		return err
	case request == 0:
		return fmt.Errorf("%w: the queue is pinned in memory, where RLIMIT_MEMLOCK is %s and %s are in use; make it smaller, or %s", err, Size(s.Limit), Size(s.Pinned), s.Remedy())
	case request <= room:
		return err
	}
	return fmt.Errorf("%w: pinning %s would pass RLIMIT_MEMLOCK, which is %s with %s in use; %s", err, Size(request), Size(s.Limit), Size(s.Pinned), s.Remedy())
}

// Size writes a number of bytes exactly, and in a larger unit if one fits it.
func Size(n uint64) string {
	if n == Unlimited {
		return "unlimited"
	}
	for i, unit := range []string{"GiB", "MiB", "KiB"} {
		if size := uint64(1) << (30 - 10*i); n >= size && n%size == 0 {
			return fmt.Sprintf("%d bytes (%d %s)", n, n/size, unit)
		}
	}
	return fmt.Sprintf("%d bytes", n)
}
