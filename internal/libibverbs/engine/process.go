//go:build linux && ibverbs

package main

/*
#include "process.h"

static inline int guard_keep(struct descriptor_guard *guard, int fd, bool move) { return guard->keep(fd, move); }
static inline void guard_crowd(struct descriptor_guard *guard) { guard->crowd(); }
static inline void guard_uncrowd(struct descriptor_guard *guard) { guard->uncrowd(); }
*/
import "C"

import (
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/ownfd"
)

// guard is the [ownfd.Guard] of ../preload/descriptors.c.
type guard struct{ c *C.struct_descriptor_guard }

func (g guard) Keep(fd int, move bool) int { return int(C.guard_keep(g.c, C.int(fd), C.bool(move))) }

func (g guard) Crowd(open func()) {
	C.guard_crowd(g.c)
	defer C.guard_uncrowd(g.c)
	open()
}

//export verbena_greet
func verbena_greet() C.long { return 0 }

// The loader has crowded the low numbers, so what is opened here gets high ones.
//
//export verbena_settle
func verbena_settle(c *C.struct_descriptor_guard) C.long {
	g := guard{c}
	ownfd.SetGuard(g)
	for _, fd := range pollerDescriptors() {
		g.Keep(fd, false)
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return status(err)
	}
	go awaitExit(os.NewFile(uintptr(ownfd.Move(ends[0])), "exit"))
	return C.long(ownfd.Move(ends[1]))
}

// awaitExit works for the exiting thread, which may be in a signal handler and must not hang.
func awaitExit(socket *os.File) {
	if n, _ := socket.Read(make([]byte, 1)); n == 1 {
		runExitCalls()
		_, _ = socket.Write([]byte{0}) // if this fails, the other end stops waiting by itself
	}
}

// pollerDescriptors starts the runtime's network poller, and returns its epoll and its eventfd.
func pollerDescriptors() []int {
	probe, other, err := os.Pipe()
	if err != nil {
		return nil
	}
	defer probe.Close()
	defer other.Close()
	epolls := descriptorsOfKind("anon_inode:[eventpoll]")
	// Only the runtime's epoll has the probe.
	ours := slices.IndexFunc(epolls, func(epoll int) bool {
		return unix.EpollCtl(epoll, unix.EPOLL_CTL_DEL, int(probe.Fd()), nil) == nil
	})
	if ours < 0 {
		return nil
	}
	for _, eventfd := range descriptorsOfKind("anon_inode:[eventfd]") {
		if eventfd > epolls[ours] { // it was opened next
			return []int{epolls[ours], eventfd}
		}
	}
	return epolls[ours : ours+1]
}

// descriptorsOfKind returns, in order, those whose link in /proc is kind.
func descriptorsOfKind(kind string) (fds []int) {
	const directory = "/proc/thread-self/fd/"
	entries, _ := os.ReadDir(directory) // without /proc, the poller is not guarded
	for _, entry := range entries {
		if link, _ := os.Readlink(directory + entry.Name()); link == kind {
			fd, _ := strconv.Atoi(entry.Name()) // the kernel wrote it
			fds = append(fds, fd)
		}
	}
	slices.Sort(fds)
	return fds
}
