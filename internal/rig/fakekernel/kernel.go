//go:build linux && (amd64 || arm64)

package fakekernel

import (
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/verbs/driver"
	xrcdriver "github.com/verbena/verbena/xrc/driver"
)

// Kernel is a fake kernel with one device.
type Kernel struct {
	t      testing.TB
	config Config
	sysfs  string
	verbs  *driver.Table
	xrc    *xrcdriver.Table // nil if the backend has none
	attr   driver.DeviceAttr
	// udpPort is where the backend listens. The uverbs ABI cannot say so, and
	// every peer is on the same backend.
	udpPort uint16

	wake chan struct{}

	mu       sync.Mutex
	contexts []*Context
	cqs      []*Object
	qps      map[uint32]*Object // by number
	cookies  map[uint64]*Object
	cookie   uint64
	mappings map[pageKey]mapping
	netlinks map[fileID]unix.Sockaddr // the sockets that stand for RDMA netlink
	active   time.Time                // of the last doorbell or completion
	removed  bool
	wcs      [64]driver.WC
}

// New starts a kernel, which lasts until the end of the test. The backend must
// stay open for as long.
func New(t testing.TB, config Config) *Kernel {
	t.Helper()
	k := &Kernel{
		t: t, config: config, sysfs: t.TempDir(), wake: make(chan struct{}, 1),
		qps: map[uint32]*Object{}, cookies: map[uint64]*Object{}, mappings: map[pageKey]mapping{},
		netlinks: map[fileID]unix.Sockaddr{},
	}
	verbs, err := iface.Query(config.Backend, driver.Def, iface.V(1, 1))
	if err != nil {
		t.Fatalf("fakekernel: the backend: %v", err)
	}
	t.Cleanup(verbs.Release)
	k.verbs = verbs.Table
	if xrc, err := iface.Query(config.Backend, xrcdriver.Def, iface.V(1, 0)); err == nil {
		t.Cleanup(xrc.Release)
		k.xrc = xrc.Table
	}
	if err := k.describe(); err != nil {
		t.Fatalf("fakekernel: writing sysfs: %v", err)
	}

	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		k.tick(stop)
	}()
	t.Cleanup(func() {
		close(stop)
		<-stopped
		k.Do(func() {
			for len(k.contexts) > 0 {
				k.contexts[0].release()
			}
		})
	})
	return k
}

// Do runs f at a time when no function of the model runs, so that a test can
// look at the model or act through it.
func (k *Kernel) Do(f func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	f()
}

// Remove unplugs the device: programs get a fatal event and then the end of
// their event streams, commands fail with EIO, and doorbells go nowhere.
func (k *Kernel) Remove() {
	k.Do(func() {
		k.removed = true
		if err := k.unlist(); err != nil {
			k.t.Errorf("fakekernel: %v", err)
		}
		for _, ctx := range k.contexts {
			ctx.Event(driver.EventDeviceFatal, 0)
			ctx.disassociate()
		}
	})
}

// tick moves what happens without a doorbell: timeouts, long transfers and
// events. It is brisk for a moment after any activity, and otherwise idle.
func (k *Kernel) tick(stop <-chan struct{}) {
	const briskFor, brisk, idle = 2 * time.Millisecond, 50 * time.Microsecond, 2 * time.Millisecond
	ticker := time.NewTicker(idle)
	defer ticker.Stop()
	for {
		select {
		case <-stop:
			return
		case <-k.wake:
		case <-ticker.C:
		}
		busy := false
		k.Do(func() {
			k.pump()
			busy = time.Since(k.active) < briskFor
		})
		if busy {
			// Go's own timers round up to a millisecond in an idle process.
			_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(brisk))), nil)
			k.poke()
		}
	}
}

func (k *Kernel) poke() {
	select {
	case k.wake <- struct{}{}:
	default:
	}
}

// pump brings the model, the backend and the programs' memory up to date.
func (k *Kernel) pump() {
	for i := len(k.contexts) - 1; i >= 0; i-- {
		if ctx := k.contexts[i]; ctx.abandoned() {
			ctx.release()
		}
	}
	for moved := true; moved; {
		if k.config.Model.Sync != nil {
			k.config.Model.Sync()
		}
		if i := slices.IndexFunc(k.contexts, func(ctx *Context) bool { return ctx.hca != nil }); i >= 0 {
			k.verbs.Progress(k.contexts[i].hca)
		}
		moved = false
		for _, cq := range k.cqs {
			moved = cq.drain() || moved
		}
	}
	for _, ctx := range k.contexts {
		ctx.forwardEvents()
	}
}
