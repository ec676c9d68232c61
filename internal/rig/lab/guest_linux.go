package lab

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/verbena/verbena/internal/rig/lab/agent"
	"github.com/verbena/verbena/internal/rig/netns"
)

// What a guest's Soft-RoCE device is called, and where its addresses are in the
// GID table. Index 0 is link-local.
const (
	Device       = "rxe0"
	GIDIndexIPv4 = 1
	GIDIndexIPv6 = 2
)

// SiwDevice is what the Soft-iWARP device of a guest with [Config.Siw] is called.
const SiwDevice = "siw0"

// Config describes a guest. The zero value is a guest with DefaultKernel and
// with rxe0 on eth0.
type Config struct {
	Kernel    Kernel // list it in Options.Kernels
	MTU       int    // of Ethernet; 0 means 1500, which gives a path MTU of 1024
	CPUs      int    // 0 means 1
	MemoryMiB int    // 0 means 1024

	NoRxe bool // add no rxe0
	NoNIC bool // leave out eth0 too
	Siw   bool // put siw0 on eth0 in place of rxe0; see [Siw]

	// Modules names further modules of the kernel's package to load, and
	// ModuleFiles gives paths of modules to load after those. See also
	// [Guest.Modprobe].
	Modules     []string
	ModuleFiles []string

	// KernelArgs is added to the kernel's command line, QEMUArgs to QEMU's, and
	// QEMUEnv to its environment. A guest with either of the last two boots
	// from the start, which takes longer than restoring a saved one.
	KernelArgs []string
	QEMUArgs   []string
	QEMUEnv    []string
}

// A Guest is a running virtual machine. It sees the host's root file system,
// read-only and cached, and has its own /dev, /proc, /sys, /run and $TMPDIR.
// Commands start in the test's directory, with the host's $PATH.
type Guest struct {
	*Node
	Kernel KernelFiles

	number  int
	machine *machine
	closing sync.Once
}

// Boot starts a guest that lasts as long as the test. It gets the lowest free
// addresses, starting at 192.0.2.2 and 2001:db8::2.
func Boot(t testing.TB, c Config) *Guest {
	t.Helper()
	g, err := boot(c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(g.Close)
	g.watch(t)
	return g
}

// Shared returns a function that gives every test the same guest. It is booted
// on first use and lasts until the end of the run.
func Shared(c Config) func(testing.TB) *Guest {
	once := sync.OnceValues(func() (*Guest, error) { return boot(c) })
	return func(t testing.TB) *Guest {
		t.Helper()
		g, err := once()
		if err != nil {
			t.Fatal(err)
		}
		g.watch(t)
		return g
	}
}

func boot(c Config) (*Guest, error) {
	if err := requireMain(); err != nil {
		return nil, err
	}
	c.Kernel = cmp.Or(c.Kernel, DefaultKernel)
	c.MTU, c.CPUs, c.MemoryMiB = cmp.Or(c.MTU, 1500), cmp.Or(c.CPUs, 1), cmp.Or(c.MemoryMiB, 1024)
	ctx, cancel := context.WithTimeout(context.Background(), 2*Patience)
	defer cancel()
	kernel, err := c.Kernel.Files(ctx)
	if err != nil {
		return nil, err
	}
	number, err := plug(c.MTU)
	if err != nil {
		return nil, err
	}
	g := &Guest{Kernel: kernel, number: number}
	if err := g.start(ctx, c); err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

func (g *Guest) start(ctx context.Context, c Config) error {
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	setup := agent.Setup{
		Entropy: []byte(rand.Text()), Path: os.Getenv("PATH"), Dir: dir,
		IPv4: HostIPv4.As4(), IPv6: HostIPv6.As16(), MTU: c.MTU, Rxe: !c.NoRxe && !c.Siw,
	}
	setup.IPv4[3], setup.IPv6[15] = byte(g.number), byte(g.number)
	var netdev []string
	if !c.NoNIC {
		setup.MAC = macOf(g.number)
		// Without vnet_hdr there are no offloads: the guest sees what a wire would carry.
		netdev = []string{"-netdev", "tap,id=lab,script=no,downscript=no,vnet_hdr=off,ifname=" + tapOf(g.number)}
	}
	start := warmStart
	if len(c.QEMUArgs)+len(c.QEMUEnv) > 0 {
		start = coldStart
	}
	m, err := start(ctx, c, g.Kernel, netdev)
	if err != nil {
		return err
	}
	g.machine = m
	return m.within(ctx, func() error {
		setup.Now = time.Now()
		text, err := json.Marshal(setup)
		if err != nil {
			return err
		}
		if _, err := m.port.Write(text); err != nil {
			return err
		}
		if err := m.awaitHello(); err != nil {
			return err
		}
		g.Node = newNode(fmt.Sprint("guest ", g.number), m.port, netip.AddrFrom4(setup.IPv4), netip.AddrFrom16(setup.IPv6))
		g.console = &m.console
		return g.loadModules(ctx, c)
	})
}

func (g *Guest) loadModules(ctx context.Context, c Config) error {
	if len(c.Modules) > 0 {
		if _, err := g.Output(ctx, g.modprobe(c.Modules)); err != nil {
			return err
		}
	}
	for _, path := range c.ModuleFiles {
		if _, err := g.Output(ctx, Command("insmod", path)); err != nil {
			return err
		}
	}
	if c.Siw {
		return g.addSiw(ctx)
	}
	return nil
}

func (g *Guest) addSiw(ctx context.Context) error {
	module, err := Siw.File(ctx)
	if err != nil {
		return err
	}
	if _, err := g.Output(ctx, g.modprobe([]string{"libcrc32c"})); err != nil {
		return err
	}
	// The modes are those that udev's rules give on a real system.
	script := `insmod "$0"; rdma link add ` + SiwDevice + ` type siw netdev eth0; chmod 666 /dev/infiniband/uverbs0 /dev/infiniband/rdma_cm`
	_, err = g.Output(ctx, Command("sh", "-ec", script, module))
	return err
}

func (g *Guest) modprobe(names []string) Cmd {
	return Command("modprobe", g.Kernel.modprobeArgs(names)...)
}

// Modprobe loads modules of the kernel's package, and what they depend on. The
// guest's kernel loads none by itself.
func (g *Guest) Modprobe(t testing.TB, names ...string) {
	t.Helper()
	g.Start(t, g.modprobe(names)).Success(t)
}

// SetMTU changes the guest's Ethernet MTU until the test ends. The host's is
// always the smallest of its guests'.
func (g *Guest) SetMTU(t testing.TB, mtu int) {
	t.Helper()
	tap, err := net.InterfaceByName(tapOf(g.number))
	if err != nil {
		t.Fatal(err)
	}
	set := func(mtu int) {
		ctx, cancel := context.WithTimeout(context.Background(), Patience)
		defer cancel()
		_, err := g.Output(ctx, Command("ip", "link", "set", "eth0", "mtu", strconv.Itoa(mtu)))
		if err := errors.Join(err, netns.IP(fmt.Sprint("link set ", tap.Name, " mtu ", mtu))); err != nil {
			t.Fatal(err)
		}
	}
	set(mtu)
	t.Cleanup(func() { set(tap.MTU) })
}

// Console returns what the kernel (warnings and worse) and QEMU have printed.
func (g *Guest) Console() string { return g.machine.console.String() }

// Close pulls the guest's plug. It may be called more than once.
func (g *Guest) Close() {
	g.closing.Do(func() {
		if g.machine != nil {
			g.machine.stop()
		}
		unplug(g.number)
	})
}

// plugged holds the numbers, which end their addresses, of the running guests.
var plugged struct {
	sync.Mutex
	numbers []int
}

func macOf(number int) net.HardwareAddr { return net.HardwareAddr{2, 0, 0, 0, 0, byte(number)} }
func tapOf(number int) string           { return fmt.Sprint("tap", number) }

// plug adds a port to the bridge and returns its number.
func plug(mtu int) (int, error) {
	plugged.Lock()
	defer plugged.Unlock()
	number := 2
	for slices.Contains(plugged.numbers, number) {
		number++
	}
	tap := tapOf(number)
	if err := netns.IP("tuntap add " + tap + " mode tap"); err != nil {
		return 0, err
	}
	if err := netns.IP(fmt.Sprint("link set ", tap, " mtu ", mtu, " master ", Bridge, " up")); err != nil {
		return 0, errors.Join(err, netns.IP("link delete "+tap))
	}
	plugged.numbers = append(plugged.numbers, number)
	return number, nil
}

// unplug frees a number, unless its port cannot be removed.
func unplug(number int) {
	plugged.Lock()
	defer plugged.Unlock()
	if netns.IP("link delete "+tapOf(number)) == nil {
		plugged.numbers = slices.DeleteFunc(plugged.numbers, func(n int) bool { return n == number })
	}
}
