package run

import (
	"debug/elf"
	"encoding/binary"
	"io"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// signalState is what a process inherits about signals, and should pass on.
type signalState struct {
	handlers [65]uint64    // by signal number
	blocked  unix.Sigset_t // of which the runtime has the first word
}

const handlerIgnore = 1 // SIG_IGN

// restoreSignals gives the calling thread the signal state that the process started
// with, for an exec, and locks the goroutine to it for good.
//
// Before main runs, Go unblocks most signals and installs its handlers over ignored
// ones. An exec turns those into the default, so a program would die of a SIGPIPE
// that its caller meant it to ignore.
func restoreSignals() {
	// This much needs no symbols: Go leaves an ignored SIGHUP alone, and goes back to
	// ignoring SIGINT. From here on, a signal also ends this process, and is not lost.
	signal.Reset()

	state, ok := initialSignalState()
	if !ok {
		return
	}
	for number, handler := range state.handlers {
		if handler == handlerIgnore {
			signal.Ignore(syscall.Signal(number))
		}
	}
	runtime.LockOSThread()
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &state.blocked, nil) // fails only for a bad first argument
}

// initialSignalState reads the two variables in which Go's runtime keeps that state.
// No API shows them, and a linkname would break the build of the whole command if
// they changed. So it looks them up in the symbol table, and fails if the binary
// is stripped or they are not as expected.
func initialSignalState() (state signalState, ok bool) {
	self, err := elf.Open("/proc/self/exe")
	if err != nil {
		return state, false
	}
	defer self.Close()
	symbols, err := self.Symbols()
	if err != nil || self.Type != elf.ET_EXEC { // otherwise a symbol's value is not its address
		return state, false
	}
	memory, err := os.Open("/proc/self/mem")
	if err != nil {
		return state, false
	}
	defer memory.Close()

	read := func(name string, value any) bool {
		i := slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == name })
		if i < 0 || int(symbols[i].Size) != binary.Size(value) {
			return false
		}
		variable := io.NewSectionReader(memory, int64(symbols[i].Value), int64(symbols[i].Size))
		return binary.Read(variable, binary.NativeEndian, value) == nil
	}
	ok = read("runtime.fwdSig", &state.handlers) && read("runtime.initSigmask", &state.blocked.Val[0])
	return state, ok
}
