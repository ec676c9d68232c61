package lab

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/verbena/verbena/internal/rig/lab/agent"
	"github.com/verbena/verbena/internal/rig/netns"
)

const (
	// Bridge is the host's network interface.
	Bridge = "lab0"

	// ShareDir is a directory that the host and all guests, and any user in
	// them, can write. It is the host's $TMPDIR, so root in a guest sees what a
	// test puts in t.TempDir(). It vanishes with the run.
	ShareDir = agent.ShareDir

	// Patience bounds each wait of the calls that take a testing.TB. It allows
	// for emulation on a loaded machine.
	Patience = 5 * time.Minute
)

// The host's addresses.
var (
	HostIPv4 = netip.MustParseAddr("192.0.2.1")
	HostIPv6 = netip.MustParseAddr("2001:db8::1")
)

// Options says what [Main] must get ready while it can still reach the network.
type Options struct {
	// Kernels lists the kernels that the tests boot. Empty means DefaultKernel.
	Kernels []Kernel
	// Prepare, if set, runs after those have been fetched: the place for other
	// downloads (see [Download] and [Cached]). It runs in another process than
	// the tests do, so it can leave them only files.
	Prepare func(context.Context) error
}

// Main is the body of a TestMain. It runs the tests in namespaces of their own
// and exits. Every guest, process and interface ends with them, however they end.
func Main(m *testing.M, o Options) {
	status, err := run(m, o)
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		status = 1
	}
	os.Exit(status)
}

func run(m *testing.M, o Options) (int, error) {
	switch {
	case !netns.Inside():
		if err := fetch(o); err != nil {
			return 0, err
		}
		return netns.Rerun()
	case netns.First():
		if err := becomeHost(); err != nil {
			return 0, err
		}
	}
	return m.Run(), nil
}

func fetch(o Options) error {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Minute)
	defer cancel()
	if len(o.Kernels) == 0 {
		o.Kernels = []Kernel{DefaultKernel}
	}
	for _, k := range o.Kernels {
		if _, err := k.Files(ctx); err != nil {
			return err
		}
	}
	// Build may need modules that the test itself does not import.
	if _, err := tool(ctx, "", "go", "mod", "download"); err != nil || o.Prepare == nil {
		return err
	}
	return o.Prepare(ctx)
}

func becomeHost() error {
	if err := netns.Prepare(); err != nil {
		return err
	}
	return errors.Join(
		os.MkdirAll(agent.BinDir, 0o755),
		os.MkdirAll(ShareDir, 0o755),
		os.Chmod(ShareDir, 0o777|os.ModeSticky),
		os.Setenv("TMPDIR", ShareDir),
		os.WriteFile("/proc/sys/net/ipv6/conf/default/accept_dad", []byte("0"), 0),
		netns.IP(
			// Without snooping, multicast reaches every guest at once.
			"link add "+Bridge+" address "+macOf(1).String()+" type bridge mcast_snooping 0",
			"link set "+Bridge+" up",
			"address add "+HostIPv4.String()+"/24 dev "+Bridge,
			"address add "+HostIPv6.String()+"/64 dev "+Bridge+" nodad",
		),
	)
}

// requireMain keeps the lab from touching the machine's own network and /run.
func requireMain() error {
	if !netns.Inside() {
		return errors.New("lab: the package's TestMain must call lab.Main")
	}
	return nil
}
