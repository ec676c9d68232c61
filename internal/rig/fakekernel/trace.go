//go:build linux && (amd64 || arm64)

package fakekernel

import (
	"errors"
	"fmt"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// trace follows the process group of pid until it has ended, and returns how pid
// ended. It must have its thread to itself.
func (k *Kernel) trace(pid int, attached func()) error {
	const options = unix.PTRACE_O_EXITKILL | unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK
	result := ptrace(unix.PTRACE_SEIZE, pid, 0, options)
	if result != nil {
		result = fmt.Errorf("the fake kernel needs to trace its child: %w", result)
		_ = unix.Kill(pid, unix.SIGKILL)
	}
	attached()
	for {
		var status unix.WaitStatus
		tid, err := unix.Wait4(-pid, &status, unix.WALL, nil)
		// A thread may be killed while it is stopped, so ptrace's errors mean nothing below.
		switch signal, event := status.StopSignal(), status>>16; {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return result
		case !status.Stopped() && tid == pid:
			result = errors.Join(result, exitError(status))
			_ = unix.Kill(-pid, unix.SIGKILL)
		case !status.Stopped():
		case event == unix.PTRACE_EVENT_STOP && signal != unix.SIGTRAP: // job control
			_ = ptrace(unix.PTRACE_LISTEN, tid, 0, 0)
		case event != 0, signal == unix.SIGBUS && k.fault(tid):
			_ = unix.PtraceCont(tid, 0)
		default:
			_ = unix.PtraceCont(tid, int(signal))
		}
	}
}

func ptrace(request, tid int, addr, data uintptr) error {
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), addr, data, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// faultInfo is siginfo_t as SIGBUS fills it.
type faultInfo struct {
	_    [2]int32
	code int32 // positive for a fault, and otherwise a process sent the signal
	_    int32
	addr uint64
	_    [104]byte
}

// fault carries out the store that stopped a thread, if it was to the device.
func (k *Kernel) fault(tid int) (handled bool) {
	var (
		info faultInfo
		regs unix.PtraceRegs
	)
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GETSIGINFO, uintptr(tid), 0, uintptr(unsafe.Pointer(&info)), 0, 0)
	if errno != 0 || unix.PtraceGetRegs(tid, &regs) != nil {
		return false
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	ctx, offset := k.resolve(tid, info.addr)
	if ctx == nil {
		return info.code > 0 && anonymous(tid, info.addr) // replaced since the fault, so the store can run again
	}
	var code [15]byte
	n, _ := ctx.Memory.file.ReadAt(code[:], int64(regs.PC())) // short at the end of the text
	store, size := decodeStore(code, &regs)
	if size == 0 || size > n {
		if n > 0 { // else the process is being killed
			k.t.Errorf("fakekernel: the access to device offset %#x is no plain store: % x", offset, code[:n])
		}
		return false
	}
	store.Offset = offset
	store.Value &= ^uint64(0) >> (64 - 8*store.Width)
	if ctx.hca != nil && k.config.Model.Doorbell != nil {
		if k.config.Model.Sync != nil {
			k.config.Model.Sync()
		}
		k.config.Model.Doorbell(ctx, store)
		k.active = time.Now()
		k.pump()
		k.poke()
	}
	regs.SetPC(regs.PC() + uint64(size))
	return unix.PtraceSetRegs(tid, &regs) == nil
}

type pageKey struct {
	tid  int
	page uint64
}

// mapping is where a page of a process lies in the device.
type mapping struct {
	ctx    *Context
	offset uint64
}

// resolve returns the context that is mapped at addr, if any, and the offset in it.
func (k *Kernel) resolve(tid int, addr uint64) (*Context, uint64) {
	key := pageKey{tid, addr &^ pageMask}
	if _, known := k.mappings[key]; !known {
		for area := range areas(tid) {
			for _, ctx := range k.contexts {
				if area.start <= addr && addr < area.end && area.file == ctx.id {
					k.mappings[key] = mapping{ctx, area.offset + key.page - area.start}
				}
			}
		}
	}
	m := k.mappings[key]
	return m.ctx, m.offset + addr&pageMask
}

func anonymous(tid int, addr uint64) bool {
	for area := range areas(tid) {
		if area.start <= addr && addr < area.end {
			return area.file == fileID{}
		}
	}
	return false
}
