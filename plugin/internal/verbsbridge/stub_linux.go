package verbsbridge

import (
	"errors"
	"fmt"
	"math"
	"os"
	"sync"
	"sync/atomic"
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
	regions   sync.Map    // the handle of a region → shmem.View
	noIOVA    atomic.Bool // the driver is known to name memory only by its own address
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
func (st *stub) registerMR(c object.Call, config driver.MRConfig) (driver.MR, error) {
	if len(c.Files) != 1 {
		return driver.MR{}, errFiles
	}
	config.FD = c.Files[0]
	switch {
	case config.Kind == driver.MemoryDMABuf:
		return st.registerView(c.Object, config, shmem.View{})
	case config.Kind != driver.MemoryShared:
		return driver.MR{}, fmt.Errorf("memory of kind %v: %w", config.Kind, errors.ErrUnsupported)
	case config.Length == 0 || config.Length > math.MaxInt || config.Offset > math.MaxInt64 || config.Offset%uint64(os.Getpagesize()) != 0:
		return driver.MR{}, fmt.Errorf("%w: %d bytes of shared memory at offset %d", driver.ErrInvalid, config.Length, config.Offset)
	}
	view, err := st.views.Map(config.FD, int64(config.Offset), int(config.Length))
	if err != nil {
		return driver.MR{}, mappingError(err)
	}
	mr, refusal := st.registerView(c.Object, config, view)
	if !errors.Is(refusal, errors.ErrUnsupported) {
		return mr, refusal
	}
	if !st.noIOVA.Load() {
		if err := st.tryOwnAddress(c.Object, config); err != nil {
			return driver.MR{}, err
		}
	}
	view, err = st.views.MapAt(config.FD, int64(config.Offset), int(config.Length), config.IOVA)
	if errors.Is(err, shmem.ErrAddressTaken) {
		return driver.MR{}, fmt.Errorf("%w; the plugin cannot move the region to its IOVA %#x either, as %w; if that is the cause, load the plugin again", refusal, config.IOVA, err)
	} else if err != nil {
		return driver.MR{}, mappingError(err)
	}
	mr, err = st.registerView(c.Object, config, view)
	if err == nil {
		st.noIOVA.Store(true)
	}
	return mr, err
}

// tryOwnAddress registers a region with its address as its IOVA, and deregisters it.
// That succeeds if the IOVA was all that the driver refused, as on Soft-iWARP.
func (st *stub) tryOwnAddress(pd any, config driver.MRConfig) error {
	view, err := st.views.Map(config.FD, int64(config.Offset), int(config.Length))
	if err != nil {
		return mappingError(err)
	}
	config.IOVA = uint64(uintptr(unsafe.Pointer(unsafe.SliceData(view.Mem)))) // only a number
	mr, err := st.registerView(pd, config, view)
	if err != nil {
		return err
	}
	handle := bridge.HandleOf(mr.Handle)
	defer st.s.Drop(handle)
	region, err := st.s.Get(kindMR, handle)
	if err != nil {
		return err
	}
	return st.deregisterMR(object.Call{Handle: handle, Object: region})
}

func mappingError(err error) error {
	if errors.Is(err, unix.ENOMEM) {
		return fmt.Errorf("%w: %w", driver.ErrLimit, err)
	}
	return fmt.Errorf("%w: %w", driver.ErrInvalid, err)
}

// registerView takes over the view, which a dma-buf lacks.
func (st *stub) registerView(pd any, config driver.MRConfig, view shmem.View) (driver.MR, error) {
	config.Addr = unsafe.Pointer(unsafe.SliceData(view.Mem)) // mapped until the region is deregistered
	mr, err := st.table.RegisterMR(pd, config)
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
