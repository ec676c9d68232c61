//go:build amd64 || arm64

package rxe_test

import (
	"maps"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/verbstest"
)

// A refusal is a system call, and the values of its second and third arguments if they matter.
type refusal []uint32

func option(level, name uint32) refusal { return refusal{unix.SYS_SETSOCKOPT, level, name} }

// facilities is what emulators, sandboxes and old kernels are known to lack.
var facilities = map[string][]refusal{
	"multicast interface": {option(unix.IPPROTO_IP, unix.IP_MULTICAST_IF)},
	"multicast filter":    {option(unix.IPPROTO_IP, unix.IP_MULTICAST_ALL)},
	"offload":             {option(unix.IPPROTO_UDP, unix.UDP_SEGMENT), option(unix.IPPROTO_UDP, unix.UDP_GRO)},
	"errors":              {option(unix.IPPROTO_IP, unix.IP_RECVERR), option(unix.SOL_SOCKET, unix.SO_ATTACH_FILTER)},
	"header fields":       {option(unix.IPPROTO_IP, unix.IP_RECVTOS), option(unix.IPPROTO_IP, unix.IP_RECVTTL), option(unix.IPPROTO_IP, unix.IP_TTL)},
	"buffer sizes":        {option(unix.SOL_SOCKET, unix.SO_RCVBUF), option(unix.SOL_SOCKET, unix.SO_SNDBUF)},
	"port sharing":        {option(unix.SOL_SOCKET, unix.SO_REUSEPORT)},
	"steering":            {option(unix.SOL_SOCKET, unix.SO_ATTACH_REUSEPORT_CBPF)},
	"memory files":        {{unix.SYS_MEMFD_CREATE}},
	"seals":               {{unix.SYS_FCNTL, unix.F_ADD_SEALS}},
	"holes":               {{unix.SYS_FALLOCATE}},
}

// refuse makes those calls fail in this process, for good.
func refuse(t *testing.T, refusals []refusal) {
	var program []unix.SockFilter
	for _, r := range refusals {
		for i, value := range r {
			offset := [...]uint32{0, 24, 32}[i] // in struct seccomp_data
			program = append(program,
				unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset},
				unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ, K: value, Jf: uint8(2*(len(r)-i) - 1)})
		}
		program = append(program, unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)})
	}
	program = append(program, unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW})
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	require.NoError(t, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	filter := unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	// The kernel copies the program during the call.
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&filter)))
	require.Zero(t, errno)
}

func TestDeviceWorksWithoutEachOptionalFacility(t *testing.T) {
	const variable = "VERBENA_TEST_WITHOUT"
	missing, isChild := os.LookupEnv(variable)
	if !isChild {
		for _, name := range slices.Sorted(maps.Keys(facilities)) {
			child := exec.CommandContext(limited(t), must(os.Executable()), "-test.v", "-test.run=^"+t.Name()+"$")
			child.Env = append(os.Environ(), variable+"="+name, "GORACE=atexit_sleep_ms=0")
			out, err := child.CombinedOutput()
			assert.NoError(t, err, "without %s:\n%s", name, out)
			assert.Contains(t, string(out), "--- PASS: "+t.Name()+" ")
		}
		return
	}
	refuse(t, facilities[missing])
	onBothPaths(t, func(t *testing.T, options string) {
		p := verbstest.Config{Options: options}.NewPair(t)
		for _, op := range []verbs.Opcode{verbs.OpSend, verbs.OpWrite, verbs.OpRead} {
			moveAndCompare(t, p, op, 300<<10)
		}
		hasMulticast := must(p.A.Context.QueryDevice()).MaxMulticastGroups > 0
		assert.Equal(t, !strings.HasPrefix(missing, "multicast"), hasMulticast)
	})
}
