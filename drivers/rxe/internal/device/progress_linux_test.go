package device

import (
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/rxe/internal/link"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/drivers/rxe/internal/shm"
	"github.com/verbena/verbena/internal/shmem"
)

// The goroutine that a ring wakes is also the one that maps the peer's regions.
func TestRegionsAreMappedWhileTrafficNeverPauses(t *testing.T) {
	d, err := Open(Config{})
	require.NoError(t, err)
	defer d.Close()
	streaming := make(chan struct{}, 1)
	require.NoError(t, d.do(func() error {
		d.engine.Management = func(*link.Packet) { // each packet causes the next
			signal(streaming)
			d.engine.SendManagement(&link.Route{To: d.Addr()}, 1, ManagementQKey, nil)
		}
		return nil
	}))

	var mu sync.Mutex
	peer := shm.Listen(shm.Host{Addr: netip.AddrPortFrom(d.Addr().Addr(), 1), Lock: &mu, Ready: func() {}, Drain: func() {}, Lost: func(netip.AddrPort) {}})
	peer.Dial(d.Addr())
	mem, fd, err := shmem.New("region", link.MinLentRun)
	require.NoError(t, err)
	defer shmem.CloseFD(fd)
	defer shmem.Unmap(mem)

	mu.Lock()
	ring, region := peer.To(d.Addr()), peer.Share(fd, 0, mem)
	ring.Send(nil, &wire.Header{Opcode: wire.UD.Opcode(wire.SendOnly), PKey: wire.DefaultPKey, QPN: 1, QKey: ManagementQKey}, nil)
	peer.Flush()
	mu.Unlock()
	defer func() {
		mu.Lock()
		peer.Unshare(region)
		stopped := peer.Close()
		mu.Unlock()
		<-stopped
	}()

	<-streaming
	require.Eventually(t, func() bool {
		mu.Lock()
		defer mu.Unlock()
		return ring.CanLend(region)
	}, 10*time.Second, time.Millisecond)
}
