package verbsbridge

import (
	"errors"
	"fmt"
	"math"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/shmem"
	"github.com/verbena/verbena/plugin/bridge"
	"github.com/verbena/verbena/plugin/internal/object"
	"github.com/verbena/verbena/verbs/driver"
)

var errFiles = fmt.Errorf("%w: the call lacks its descriptors", driver.ErrInvalid)

// stub serves the control calls of verbs and xrc.
type stub struct {
	pump
	s *bridge.Server

	attaching sync.Mutex
	views     shmem.Views
	regions   sync.Map // the handle of a region → shmem.View
}

func verbsStub(s *bridge.Server, t *driver.Table) error {
	st := bridge.Shared[stub](s)
	st.s = s
	st.init(t, s, formatOf(s.Version()))
	s.BeforeCall(st.catchUp)
	s.OnClose(st.shutDown)
	attach.Serve(s, st.attach)

	wrapped := *t
	wrapped.OpenContext = st.openContext
	wrapped.DrainQP = st.drainQP
	derivedVerbs.Stub(s, &wrapped)

	registerMR.Serve(s, st.registerMR)
	object.ServeDestructor(s, kindMR, "DeregisterMR", st.deregisterMR)
	st.serveQueues()
	return nil
}

func (st *stub) openContext() (any, error) {
	if !st.attached.Load() {
		return nil, fmt.Errorf("%w: Attach comes first", driver.ErrInvalid)
	}
	return st.table.OpenContext()
}

func (st *stub) attach(call *bridge.Call, _ none) (none, error) {
	st.attaching.Lock()
	defer st.attaching.Unlock()
	if len(call.Files) != 2 || st.attached.Load() {
		return none{}, errFiles
	}
	ring, err := bridge.OpenRing(call.Files[0])
	if err != nil {
		return none{}, err
	}
	bell, err := bridge.OpenBell(call.Files[1])
	if err != nil {
		ring.Close()
		return none{}, err
	}
	st.start(ring, bell)
	return none{}, nil
}

func (st *stub) shutDown() {
	st.close()
	st.views.Retire() // the device may still use the regions that the host left registered
}

// registerMR maps the host's memory. Requests go on naming it by the host's
// address, which is the region's IOVA.
func (st *stub) registerMR(c object.Call, config driver.MRConfig) (_ driver.MR, err error) {
	if len(c.Files) != 1 {
		return driver.MR{}, errFiles
	}
	config.FD = c.Files[0]
	var view shmem.View
	switch {
	case config.Kind == driver.MemoryDMABuf:
	case config.Kind != driver.MemoryShared:
		return driver.MR{}, fmt.Errorf("memory of kind %v: %w", config.Kind, errors.ErrUnsupported)
	case config.Length == 0 || config.Length > math.MaxInt || config.Offset > math.MaxInt64 || config.Offset%uint64(os.Getpagesize()) != 0:
		return driver.MR{}, fmt.Errorf("%w: %d bytes of shared memory at offset %d", driver.ErrInvalid, config.Length, config.Offset)
	default:
		view, err = st.views.Map(config.FD, int64(config.Offset), int(config.Length))
		if errors.Is(err, unix.ENOMEM) {
			return driver.MR{}, fmt.Errorf("%w: %w", driver.ErrLimit, err)
		} else if err != nil {
			return driver.MR{}, fmt.Errorf("%w: %w", driver.ErrInvalid, err)
		}
		config.Addr = unsafe.Pointer(&view.Mem[0]) // mapped until the region is deregistered
	}
	mr, err := st.table.RegisterMR(c.Object, config)
	if err != nil {
		if view.Mem != nil {
			st.views.Unmap(view)
		}
		return driver.MR{}, err
	}
	mr.Handle = st.s.Put(kindMR, mr.Handle)
	if view.Mem != nil {
		st.regions.Store(mr.Handle, view)
	}
	return mr, nil
}

func (st *stub) deregisterMR(c object.Call) error {
	if err := st.table.DeregisterMR(c.Object); err != nil {
		return err
	}
	if view, ok := st.regions.LoadAndDelete(c.Handle); ok {
		st.views.Unmap(view.(shmem.View))
	}
	return nil
}
