package shm

import (
	"net/netip"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/drivers/rxe/internal/link"
	"github.com/verbena/verbena/internal/shmem"
)

// device is a host that sleeps until it is woken.
type device struct {
	sync.Mutex
	*Paths
	received int
}

// newDevice takes an address that only this process has. No packet goes to it.
func newDevice(t *testing.T, port uint16) *device {
	pid, d := os.Getpid(), new(device)
	serve := func() {
		for d.Poll(receiveFunc(func(*link.Packet) { d.received++ })) || !d.Watch() {
		}
	}
	addr := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, byte(pid >> 16), byte(pid >> 8), byte(pid)}), port)
	d.Paths = Listen(Host{Addr: addr, Lock: d, Ready: serve, Drain: serve, Lost: func(netip.AddrPort) {}})
	require.NotNil(t, d.Paths)
	t.Cleanup(func() {
		d.Lock()
		stopped := d.Close()
		d.Unlock()
		<-stopped
	})
	return d
}

func (d *device) await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	require.Eventually(t, func() (held bool) {
		d.locked(func() { held = holds() })
		return held
	}, 10*time.Second, time.Millisecond, what)
}

// A receiver that does not run for a while leaves the socket to fill with notices.
func TestNothingIsLostToAFullSocket(t *testing.T) {
	for name, check := range map[string]func(t *testing.T, to *device){
		"the wake-up": func(t *testing.T, to *device) {
			to.await(t, "the packet arrives", func() bool { return to.received == 1 })
		},
		"the notices": func(t *testing.T, to *device) {
			to.await(t, "all regions are unmapped", func() bool { return len(to.receivers[0].regions) == 0 })
		},
	} {
		t.Run(name, func(t *testing.T) {
			from, to := newDevice(t, 1), newDevice(t, 2)
			from.Dial(to.host.Addr)
			s := from.senders[to.host.Addr]
			require.NoError(t, unix.SetsockoptInt(s.control.fd, unix.SOL_SOCKET, unix.SO_SNDBUF, 1))
			mem, fd, err := shmem.New("region", link.MinLentRun)
			require.NoError(t, err)
			defer closeFD(fd)
			defer shmem.Unmap(mem)
			regions := make([]*link.Region, 32)
			for i := range regions {
				regions[i] = from.Share(fd, 0, mem)
				from.await(t, "the region is mapped", func() bool { return s.CanLend(regions[i]) })
			}

			var owed int
			to.locked(func() {
				from.locked(func() {
					for _, region := range regions {
						from.Unshare(region)
					}
					owed = len(s.owed)
					s.Send(nil, send(0), nil)
					from.Flush()
				})
			})
			require.Positive(t, owed, "the socket was full")
			check(t, to)
		})
	}
}
