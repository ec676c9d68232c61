package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"

	"github.com/verbena/verbena/internal/rig/worker"
)

// Usage is what one process holds. Sizes are in bytes.
type Usage struct {
	Heap       int // with the goroutines' stacks, after a collection
	Goroutines int

	Private, PageTables   int // Private is all its resident anonymous memory
	Mappings, Descriptors int
}

// Runtime is a worker's side of usageOf.
type Runtime struct{}

// Usage fills in what only Go's runtime knows.
func (Runtime) Usage(_ worker.None, u *Usage) error {
	runtime.GC() // a sync.Pool is emptied by the second collection
	debug.FreeOSMemory()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	u.Heap = int(stats.HeapInuse + stats.StackInuse)
	u.Goroutines = runtime.NumGoroutine()
	return nil
}

func usageOf(p *worker.Process) (Usage, error) {
	var u Usage
	if err := p.Call("Runtime.Usage", worker.None{}, &u); err != nil {
		return u, err
	}
	var errPrivate, errTables error
	u.Private, errPrivate = readSize(procPath(p.PID(), "status"), "RssAnon")
	u.PageTables, errTables = readSize(procPath(p.PID(), "status"), "VmPTE")
	maps, errMaps := os.ReadFile(procPath(p.PID(), "maps"))
	fds, errFDs := os.ReadDir(procPath(p.PID(), "fd"))
	u.Mappings = strings.Count(string(maps), "\n")
	u.Descriptors = len(fds)
	return u, errors.Join(errPrivate, errTables, errMaps, errFDs)
}

func procPath(pid int, name string) string { return fmt.Sprintf("/proc/%d/%s", pid, name) }

// readSize returns the bytes of a line such as "VmPTE:  44 kB".
func readSize(path, key string) (int, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(text)) {
		if f := strings.Fields(line); len(f) == 3 && f[0] == key+":" {
			n, err := strconv.Atoi(f[1])
			return n * kib, err
		}
	}
	return 0, fmt.Errorf("%s has no %s", path, key)
}

// sharedMemory returns the bytes of shared memory that the processes keep
// alive, with each page counted once. It adds up the blocks of every memory file
// that one of them has open or mapped, since a page stays allocated when it is
// in nobody's page tables.
//
// Only the host's root may look at a file through its mapping. For others, the
// figure is the larger of the open files' blocks and the pages that are mapped.
func sharedMemory(processes ...*worker.Process) (int, error) {
	files := memoryFiles{}
	denied := false
	for _, p := range processes {
		if err := files.addOpen(p.PID()); err != nil {
			return 0, err
		}
		if err := files.addMapped(p.PID()); errors.Is(err, fs.ErrPermission) {
			denied = true
		} else if err != nil {
			return 0, err
		}
	}
	allocated := 0
	for _, size := range files {
		allocated += size
	}
	if !denied {
		return allocated, nil
	}
	mapped := 0
	for _, p := range processes {
		share, err := readSize(procPath(p.PID(), "smaps_rollup"), "Pss_Shmem")
		if err != nil {
			return 0, err
		}
		mapped += share
	}
	return max(allocated, mapped), nil
}

// memoryFiles holds the allocated bytes of each file.
type memoryFiles map[fileID]int

type fileID struct{ device, inode uint64 }

// add ignores a file that has gone since it was listed.
func (m memoryFiles) add(path string) error {
	var stat syscall.Stat_t
	switch err := syscall.Stat(path, &stat); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	m[fileID{stat.Dev, stat.Ino}] = int(stat.Blocks) * 512
	return nil
}

func (m memoryFiles) addOpen(pid int) error {
	fds, err := os.ReadDir(procPath(pid, "fd"))
	if err != nil {
		return err
	}
	for _, fd := range fds {
		path := procPath(pid, "fd/"+fd.Name())
		target, _ := os.Readlink(path) // it is empty if the descriptor was closed meanwhile
		if !strings.HasPrefix(target, "/memfd:") && !strings.HasPrefix(target, "/dev/shm/") {
			continue
		}
		if err := m.add(path); err != nil {
			return err
		}
	}
	return nil
}

func (m memoryFiles) addMapped(pid int) error {
	maps, err := os.ReadFile(procPath(pid, "maps"))
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(maps)) {
		f := strings.Fields(line) // the addresses, the permissions and more
		if len(f) < 2 || !strings.HasSuffix(f[1], "s") {
			continue
		}
		// The names in map_files lack the zeros that pad a low address here.
		from, to, _ := strings.Cut(f[0], "-")
		if err := m.add(procPath(pid, "map_files/"+strings.TrimLeft(from, "0")+"-"+strings.TrimLeft(to, "0"))); err != nil {
			return err
		}
	}
	return nil
}
