//go:build linux && (amd64 || arm64)

package model

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/internal/rig/fakekernel"
)

// awaited has the commands for which the kernel waits for the device's answer.
var awaited = map[abi.Cmd]bool{
	abi.CmdGetContext: true, abi.CmdQueryPort: true, abi.CmdAllocPD: true, abi.CmdRegMR: true, abi.CmdCreateCQ: true,
	abi.CmdCreateSRQ: true, abi.CmdQuerySRQ: true, abi.CmdCreateQP: true, abi.CmdModifyQP: true, abi.CmdQueryQP: true,
}

// interrupted reports whether a signal ends that wait. pvrdma_cmd_recv then gives
// ETIMEDOUT, although the device carries the command out.
func (m *model) interrupted(c *fakekernel.Command) bool {
	if !m.Signals || !awaited[c.Cmd] {
		return false
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.Thread()))
	if err != nil {
		return true // the program has died
	}
	_, rest, _ := strings.Cut(string(status), "SigBlk:")
	var blocked uint64
	if _, err := fmt.Sscanf(rest, "%x", &blocked); err != nil {
		m.blame(err)
	}
	// Any Go program gets these: to preempt, to profile, and from its children.
	const usual = 1<<(unix.SIGURG-1) | 1<<(unix.SIGPROF-1) | 1<<(unix.SIGCHLD-1)
	return blocked&usual != usual
}
