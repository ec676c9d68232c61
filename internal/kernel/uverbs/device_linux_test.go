package uverbs

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/kernel/sysfs"
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/internal/rig/sysfstest"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs/driver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func deviceOf(t *testing.T, tree sysfstest.Tree) *Device {
	t.Helper()
	found, err := sysfs.Devices(sysfstest.Write(t, tree))
	require.NoError(t, err)
	d, err := NewDevice(found[0])
	require.NoError(t, err)
	return d
}

// eventPipe stands a pipe in for one of the kernel's event files.
func eventPipe(t *testing.T, d *Device) (*EventFile, *os.File) {
	t.Helper()
	var fds [2]int
	require.NoError(t, unix.Pipe2(fds[:], unix.O_CLOEXEC))
	events, err := d.NewEventFile(fds[0])
	require.NoError(t, err)
	kernel := os.NewFile(uintptr(fds[1]), "kernel")
	t.Cleanup(func() { events.Close(); _ = kernel.Close() })
	return events, kernel
}

func TestRemovalIsNoticedAndWakesWaiters(t *testing.T) {
	for name, remove := range map[string]func(path string) error{
		"gone": os.RemoveAll,
		"replaced by its successor": func(path string) error {
			next := filepath.Join(filepath.Dir(path), "next")
			return errors.Join(os.Mkdir(next, 0o750), unix.Renameat2(unix.AT_FDCWD, next, unix.AT_FDCWD, path, unix.RENAME_EXCHANGE))
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := deviceOf(t, sysfstest.RXE())
			published := d.Publish(registry.Info{}, driver.Def.Offer(iface.V(1, 0), &driver.Table{}))
			defer published.Close()
			events, _ := eventPipe(t, d)
			defer d.OnRemoval(events.Close)()
			d.OnRemoval(func() { t.Error("a cancelled function ran") })()
			woken := make(chan error)
			go func() { woken <- events.Read(t.Context(), make([]byte, 8)) }()

			require.False(t, d.Check())
			require.NoError(t, remove(d.UverbsPath))
			require.ErrorIs(t, <-woken, iface.ErrRemoved)
			require.ErrorIs(t, d.Error(unix.EIO), iface.ErrRemoved)
			_, err := published.QueryInterface(driver.Def.GUID(), iface.V(1, 0))
			require.ErrorIs(t, err, iface.ErrRemoved)
			_, err = d.Event(uint32(driver.EventDeviceFatal), 0)
			require.ErrorIs(t, err, iface.ErrRemoved)
		})
	}
}

func TestCancelledWaitLosesNoEvent(t *testing.T) {
	events, kernel := eventPipe(t, deviceOf(t, sysfstest.RXE()))
	buf := make([]byte, 8)
	for i := range 200 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*time.Microsecond)
		require.ErrorIs(t, events.Read(ctx, buf), context.DeadlineExceeded)
		_, err := kernel.WriteString("an event")
		require.NoError(t, err)
		require.NoError(t, events.Read(ctx, buf), "an event that is there is taken")
		cancel()
	}
	require.NoError(t, kernel.Close())
	require.ErrorIs(t, events.Read(t.Context(), buf), unix.EIO)
}

func TestErrorsWrapSentinelAndErrno(t *testing.T) {
	d := deviceOf(t, sysfstest.RXE())
	for errno, kind := range map[unix.Errno]error{
		unix.EINVAL: driver.ErrInvalid, unix.ENOMEM: driver.ErrLimit, unix.EMFILE: driver.ErrLimit,
		unix.EBUSY: driver.ErrBusy, unix.EPROTONOSUPPORT: errors.ErrUnsupported, unix.EIO: unix.EIO,
	} {
		require.ErrorIs(t, d.Error(errno), kind)
		require.ErrorIs(t, d.Error(errno), errno)
	}
}

func TestGIDTable(t *testing.T) {
	tree := sysfstest.RXE()
	tree[sysfstest.Port+"gids/2/"] = "" // fails to read
	tree[sysfstest.Port+"gid_attrs/ndevs/3"] = "eth0"
	limits := &Limits{Attr: driver.DeviceAttr{Ports: 1}, Ports: []driver.PortAttr{{LinkLayer: driver.LinkEthernet, GIDTableLen: 8}}}
	kernel := func(entries []abi.GIDEntry) (int, error) {
		return copy(entries, []abi.GIDEntry{
			{PortNum: 1, GIDIndex: 3, NetdevIfindex: 9}, {PortNum: 1, GIDIndex: 1, NetdevIfindex: 2}, {PortNum: 2, GIDIndex: 5},
		}), nil
	}
	indexes := func(query func([]abi.GIDEntry) (int, error)) (found []int) {
		entries, err := deviceOf(t, tree).GIDTable(limits, 1, query)
		require.NoError(t, err)
		for _, e := range entries {
			found = append(found, e.Index)
		}
		return found
	}
	require.Equal(t, []int{0, 1}, indexes(func([]abi.GIDEntry) (int, error) { return 0, errors.ErrUnsupported }), "from sysfs")
	require.Equal(t, []int{1, 3}, indexes(kernel), "a namespace with no GID of its own borrows the host's")
	tree["class/net/eth0/ifindex"] = "2"
	require.Equal(t, []int{1}, indexes(kernel), "the neighbour's eth0 is another interface")
}

func TestOnlyTheEventsOfObjectsHaveACookie(t *testing.T) {
	const speedChange = 20
	d := deviceOf(t, sysfstest.RXE())
	for _, want := range []driver.Event{
		{Type: driver.EventCQError, Cookie: 1},
		{Type: driver.EventLastWQE, Cookie: 1},
		{Type: driver.EventGIDChange, Port: 1},
		{Type: speedChange, Port: 1},
	} {
		event, err := d.Event(uint32(want.Type), 1)
		require.NoError(t, err)
		require.Equal(t, want, event)
	}
}

func TestWakeEndsOneWait(t *testing.T) {
	events, _ := eventPipe(t, deviceOf(t, sysfstest.RXE()))
	buf := make([]byte, 8)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for range 200 {
		woken := make(chan error)
		go func() { woken <- events.Read(t.Context(), buf) }()
		events.Wake()
		require.NoError(t, <-woken)
		require.ErrorIs(t, events.Read(ended, buf), context.Canceled)
	}
	events.Wake()
	require.NoError(t, events.Read(ended, buf), "it is kept for the next")
}

func TestOnDemand(t *testing.T) {
	const flush = 1 << 6
	require.Zero(t, OnDemand(abi.ODPCaps{RC: 0xf}, 0xf), "without the general capability")
	require.Equal(t,
		driver.OnDemandCaps{Supported: true, Implicit: true, RC: driver.OnDemandRead | driver.OnDemandAtomicWrite, UD: driver.OnDemandSend, XRC: driver.OnDemandSRQRecv},
		OnDemand(abi.ODPCaps{GeneralCaps: 3, RC: 0x88 | flush, UD: 1}, 0x20))
}
