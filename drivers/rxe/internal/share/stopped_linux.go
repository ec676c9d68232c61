package share

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/ownfd"
	"github.com/verbena/verbena/internal/shmem"
)

// takeFrom copies the group's sockets from a process that does not answer. The kernel
// allows that from Linux 5.6, to a process that could attach a debugger to the other.
func (m *Member) takeFrom(pid int) {
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return
	}
	defer shmem.CloseFD(process)
	found := map[int]int{} // descriptors by index
	for _, theirs := range udpSocketsOf(pid) {
		fd, err := ownfd.Keep(unix.PidfdGetfd(process, theirs, 0))
		if err != nil {
			continue
		}
		index := m.indexOf(fd)
		if _, known := found[index]; known || index < 0 {
			shmem.CloseFD(fd)
		} else {
			found[index] = fd
		}
	}
	for _, index := range slices.Sorted(maps.Keys(found)) {
		m.hold(index, []int{found[index]})
	}
}

// udpSocketsOf returns none unless the process is in our network namespace: in another,
// the same address is another group's.
func udpSocketsOf(pid int) (fds []int) {
	own, _ := os.Stat("/proc/thread-self/ns/net") // without it, nothing matches
	theirs, _ := os.Stat(fmt.Sprintf("/proc/%d/ns/net", pid))
	if own == nil || theirs == nil || !os.SameFile(own, theirs) {
		return nil
	}
	dir := fmt.Sprintf("/proc/%d/fd/", pid)
	entries, _ := os.ReadDir(dir) // a process that has ended has none
	protocol := make([]byte, 32)
	for _, entry := range entries {
		n, err := unix.Getxattr(dir+entry.Name(), "system.sockprotoname", protocol)
		fd, _ := strconv.Atoi(entry.Name()) // the kernel wrote it
		if err == nil && strings.HasPrefix(string(protocol[:n]), "UDP") {
			fds = append(fds, fd)
		}
	}
	return fds
}
