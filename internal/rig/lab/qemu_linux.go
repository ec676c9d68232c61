package lab

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"github.com/verbena/verbena/internal/rig/lab/agent"
)

const (
	qemuProgram = "qemu-system-x86_64"

	// Warnings and worse reach the console. The timer check fails on a loaded
	// host; the rest saves time.
	kernelArgs = "console=ttyS0 loglevel=5 panic=-1 no_timer_check mitigations=off cryptomgr.notests " +
		"init_on_alloc=0 rcupdate.rcu_expedited=1 nowatchdog audit=0"
)

// A machine is a running QEMU.
type machine struct {
	cmd     *exec.Cmd
	port    net.Conn // to the guest's agent
	monitor net.Conn // QMP
	console transcript
	ended   chan struct{}
}

// hardware returns the arguments that decide what a saved guest can be
// restored on.
func (c Config) hardware() []string {
	args := []string{
		"-nodefaults", "-display", "none", "-no-reboot", "-serial", "stdio",
		"-accel", "tcg", "-cpu", "max", "-smp", strconv.Itoa(c.CPUs), "-m", strconv.Itoa(c.MemoryMiB),
		"-chardev", "socket,id=agent,fd=3", "-device", "virtio-serial-pci,max_ports=2",
		"-device", "virtserialport,chardev=agent,nr=1",
		"-chardev", "socket,id=monitor,fd=4", "-mon", "chardev=monitor,mode=control",
		"-virtfs", "local,path=/,mount_tag=root,security_model=none,readonly=on,multidevs=remap",
		"-virtfs", "local,path=" + agent.BinDir + ",mount_tag=bin,security_model=none,readonly=on",
		"-virtfs", "local,path=" + agent.ShareDir + ",mount_tag=share,security_model=none",
	}
	if !c.NoNIC {
		args = append(args, "-device", "virtio-net-pci,netdev=lab,romfile=")
	}
	return args
}

func startMachine(args, env []string) (*machine, error) {
	m := &machine{cmd: exec.Command(qemuProgram, args...), ended: make(chan struct{})}
	m.cmd.Env = append(os.Environ(), env...)
	m.cmd.Stdout, m.cmd.Stderr = &m.console, &m.console
	for _, ours := range []*net.Conn{&m.port, &m.monitor} {
		conn, theirs, err := socketPair()
		if err != nil {
			m.closeSockets()
			return nil, err
		}
		defer theirs.Close()
		*ours = conn
		m.cmd.ExtraFiles = append(m.cmd.ExtraFiles, theirs)
	}
	if err := m.cmd.Start(); err != nil {
		m.closeSockets()
		return nil, err
	}
	go func() {
		defer close(m.ended)
		_ = m.cmd.Wait() // users of the port see its end, and the console says why
	}()
	return m, nil
}

func socketPair() (net.Conn, *os.File, error) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "lab"), os.NewFile(uintptr(fds[1]), "qemu")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		_ = theirs.Close()
		return nil, nil, err
	}
	return conn, theirs, nil
}

func (m *machine) closeSockets() {
	for _, conn := range []net.Conn{m.port, m.monitor} {
		if conn != nil {
			_ = conn.Close()
		}
	}
}

// stop may be called more than once.
func (m *machine) stop() {
	_ = m.cmd.Process.Kill() // fails only if it has ended
	<-m.ended
	m.closeSockets()
}

// within runs a step of the boot. If that fails or ctx ends, it stops the
// machine and adds the console to the error.
func (m *machine) within(ctx context.Context, step func() error) error {
	defer context.AfterFunc(ctx, m.stop)()
	err := step()
	if err == nil {
		return nil
	}
	m.stop()
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	return fmt.Errorf("the guest did not boot: %w\nconsole:\n%s", err, m.console.tail())
}

func (m *machine) awaitHello() error {
	var b [1]byte
	if _, err := m.port.Read(b[:]); err != nil {
		return err
	}
	if b[0] != agent.Hello {
		return fmt.Errorf("the guest greeted with %q", b)
	}
	return nil
}
