//go:build lab && linux

package lab_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/rig/lab"
)

func TestMain(m *testing.M) {
	lab.Main(m, lab.Options{Kernels: []lab.Kernel{lab.Linux612, lab.Linux61}})
}

var guest = lab.Shared(lab.Config{})

func TestGuestHasSoftRoCE(t *testing.T) {
	g := guest(t)
	assert.True(t, strings.HasPrefix(g.Kernel.Release, "6.12."), g.Kernel.Release)
	assert.Equal(t, g.Kernel.Release+"\n", g.Run(t, "uname", "-r"))
	info := g.Start(t, lab.Cmd{Args: []string{"ibv_devinfo", "-v"}, PlainUser: true}).Success(t)
	assert.Contains(t, info, "PORT_ACTIVE")
	assert.Regexp(t, fmt.Sprintf(`GID\[ +%d\]:\s+::ffff:%s,`, lab.GIDIndexIPv4, g.IPv4), info)
	assert.Regexp(t, fmt.Sprintf(`GID\[ +%d\]:\s+%s,`, lab.GIDIndexIPv6, g.IPv6), info)
}

func TestCommands(t *testing.T) {
	for name, n := range map[string]*lab.Node{"guest": guest(t).Node, "host": lab.Host()} {
		t.Run(name, func(t *testing.T) {
			p := n.Start(t, lab.Cmd{Args: []string{"sh", "-c", "echo $A; pwd >&2; exit 3"}, Env: []string{"A=b"}, Dir: "/usr"})
			assert.Equal(t, 3, p.Status(t))
			assert.Equal(t, "b\n", p.Stdout())
			assert.Equal(t, "/usr\n", p.Stderr())

			assert.Len(t, n.Run(t, "head", "-c", "1000000", "/dev/zero"), 1000000)

			_, err := n.Output(t.Context(), lab.Command("no-such-program"))
			require.ErrorContains(t, err, "not found")

			p = n.Start(t, lab.Cmd{Args: []string{"cat"}, Interactive: true})
			_, err = fmt.Fprintln(p, "number 42")
			require.NoError(t, err)
			assert.Equal(t, "42", p.Await(t, `number (\d+)\n`)[1])
			require.NoError(t, p.CloseStdin())
			p.Success(t)

			ctx, cancel := context.WithCancel(t.Context())
			p, err = n.Spawn(ctx, lab.Shell("echo up; sleep 1000; true"))
			require.NoError(t, err)
			p.Await(t, "up")
			cancel()
			assert.Equal(t, 128+int(syscall.SIGKILL), p.Status(t))
		})
	}
}

func TestBuiltProgramRunsAsEitherUser(t *testing.T) {
	g := guest(t)
	hello := lab.Build(t, lab.Program{Package: "./testdata/hello"})
	assert.Equal(t, "uid 0\n", g.Run(t, hello))
	assert.Equal(t, "uid 65534\n", g.Start(t, lab.Cmd{Args: []string{hello}, PlainUser: true}).Success(t))
}

func TestGuestWritesOnlyToTheSharedDirectory(t *testing.T) {
	g := guest(t)
	file := filepath.Join(t.TempDir(), "note")
	require.NoError(t, os.WriteFile(file, []byte("host\n"), 0o644))
	g.Sh(t, "echo guest >>"+file)
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.Equal(t, "host\nguest\n", string(text))

	_, err = g.Output(t.Context(), lab.Command("touch", "doc.go"))
	require.ErrorContains(t, err, "Read-only file system")
}

func TestHostIsOnTheGuestsNetworkAndNoOther(t *testing.T) {
	g := guest(t)
	for _, address := range []string{lab.HostIPv4.String(), lab.HostIPv6.String()} {
		conn, err := net.ListenPacket("udp", net.JoinHostPort(address, "7000"))
		require.NoError(t, err)
		defer conn.Close()
		g.Run(t, "bash", "-c", "echo hello >/dev/udp/"+address+"/7000")
		require.NoError(t, conn.SetDeadline(time.Now().Add(lab.Patience)))
		buf := make([]byte, 16)
		n, _, err := conn.ReadFrom(buf)
		require.NoError(t, err)
		assert.Equal(t, "hello\n", string(buf[:n]))
	}
	assert.Empty(t, lab.Host().Run(t, "ip", "route", "show", "default"))
}

func TestTwoKernelsTalkWithLargeFrames(t *testing.T) {
	g := guest(t)
	g.SetMTU(t, 9000)
	old := lab.Boot(t, lab.Config{Kernel: lab.Linux61, MTU: 9000})
	assert.True(t, strings.HasPrefix(old.Run(t, "uname", "-r"), "6.1."))

	capture := g.Capture(t)
	args := []string{"-g", "1", "-n", "3", "-s", "4096", "-m", "4096", "-c"}
	server := g.Start(t, lab.Command("ibv_rc_pingpong", args...))
	server.AwaitListen(t, 18515)
	old.Run(t, "ibv_rc_pingpong", append(args, g.IPv4.String())...)
	server.Success(t)

	sends := lab.Host().Run(t, "tshark", "-r", capture.Stop(t), "-Y", "infiniband.bth.opcode == 4 && frame.len > 4096", "-T", "fields", "-e", "ip.src")
	assert.GreaterOrEqual(t, strings.Count(sends, g.IPv4.String()), 3)
	assert.GreaterOrEqual(t, strings.Count(sends, old.IPv4.String()), 3)
}

func TestExtraHardwareAndModules(t *testing.T) {
	kernel, err := lab.Linux61.Files(t.Context())
	require.NoError(t, err)
	g := lab.Boot(t, lab.Config{
		Kernel: lab.Linux61, NoNIC: true, MemoryMiB: 512,
		QEMUArgs:    []string{"-M", "q35", "-netdev", "hubport,id=n0,hubid=0", "-device", "vmxnet3,netdev=n0,addr=10.0,romfile="},
		Modules:     []string{"vmxnet3"},
		ModuleFiles: []string{filepath.Join(kernel.Root, "lib/modules", kernel.Release, "kernel/drivers/net/dummy.ko")},
	})
	assert.Equal(t, "dummy0\neth0\nlo\n", g.Run(t, "ls", "/sys/class/net"))
	assert.Empty(t, g.Run(t, "ls", "/sys/class/infiniband"))

	// A crash ends running commands and shows on the console.
	_, err = g.Output(t.Context(), lab.Shell("echo c >/proc/sysrq-trigger"))
	require.ErrorContains(t, err, "has stopped")
	g.Close()
	assert.Contains(t, g.Console(), "Kernel panic")
}
