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
	st.init(t, s)
	s.BeforeCall(st.catchUp)
	s.OnClose(st.shutDown)
	attach.Serve(s, st.attach)
	openContext.Serve(s, func(*bridge.Call, none) (handle, error) {
		if !st.attached.Load() {
			return 0, fmt.Errorf("%w: Attach comes first", driver.ErrInvalid)
		}
		hca, err := t.OpenContext()
		return object.Put(s, kindContext, hca, err)
	})
	closeContext.Serve(s, t.CloseContext)
	serveQueries(s, t)
	st.serveMemory()
	st.serveQueues()
	return nil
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

func serveQueries(s *bridge.Server, t *driver.Table) {
	queryDevice.Serve(s, func(c object.Call, _ none) (driver.DeviceAttr, error) { return t.QueryDevice(c.Object) })
	queryPort.Serve(s, func(c object.Call, port uint8) (driver.PortAttr, error) { return t.QueryPort(c.Object, port) })
	queryGIDs.Serve(s, func(c object.Call, port uint8) ([]driver.GIDEntry, error) { return t.QueryGIDs(c.Object, port) })
	queryPKey.Serve(s, func(c object.Call, in pkeyArg) (uint16, error) { return t.QueryPKey(c.Object, in.Port, in.Index) })
	queryCounters.Serve(s, func(c object.Call, port uint8) (driver.Counters, error) { return t.QueryCounters(c.Object, port) })
	nextEvent.Serve(s, func(c object.Call, _ none) (driver.Event, error) { return t.NextEvent(c.Context, c.Object) })
	querySRQ.Serve(s, func(c object.Call, _ none) (driver.SRQAttr, error) { return t.QuerySRQ(c.Object) })
	queryQP.Serve(s, func(c object.Call, _ none) (driver.QPAttr, error) { return t.QueryQP(c.Object) })
	queryFailure.Serve(s, func(c object.Call, _ none) (driver.Failure, error) { return t.QueryFailure(c.Object) })
}

// serveMemory serves a PD, and those of its objects that are not queues.
func (st *stub) serveMemory() {
	s, t := st.s, st.table
	allocPD.Serve(s, func(c object.Call, _ none) (handle, error) {
		pd, err := t.AllocPD(c.Object)
		return object.Put(s, kindPD, pd, err)
	})
	deallocPD.Serve(s, t.DeallocPD)
	registerMR.Serve(s, st.registerMR)
	deregisterMR.ServeCall(s, func(c object.Call) error {
		if err := t.DeregisterMR(c.Object); err != nil {
			return err
		}
		if view, ok := st.regions.LoadAndDelete(c.Handle); ok {
			st.views.Unmap(view.(shmem.View))
		}
		return nil
	})
	allocMW.Serve(s, func(c object.Call, kind driver.MWType) (madeKeys, error) {
		mw, err := t.AllocMW(c.Object, kind)
		h, err := object.Put(s, kindMW, mw.Handle, err)
		return madeKeys{Handle: h, RKey: mw.RKey}, err
	})
	deallocMW.Serve(s, t.DeallocMW)
	createAH.Serve(s, func(c object.Call, attr driver.AHAttr) (handle, error) {
		ah, err := t.CreateAH(c.Object, attr)
		return object.Put(s, kindAH, ah, err)
	})
	destroyAH.Serve(s, t.DestroyAH)
}

// registerMR maps the host's memory. Requests go on naming it by the host's
// address, which is the region's IOVA.
func (st *stub) registerMR(c object.Call, in regionArg) (_ madeKeys, err error) {
	if len(c.Files) != 1 {
		return madeKeys{}, errFiles
	}
	config := driver.MRConfig{Kind: in.Kind, Length: in.Length, IOVA: in.IOVA, FD: c.Files[0], Offset: in.Offset, Access: in.Access}
	var view shmem.View
	switch {
	case in.Kind == driver.MemoryDMABuf:
	case in.Kind != driver.MemoryShared:
		return madeKeys{}, fmt.Errorf("memory of kind %v: %w", in.Kind, errors.ErrUnsupported)
	case in.Length == 0 || in.Length > math.MaxInt || in.Offset > math.MaxInt64 || in.Offset%uint64(os.Getpagesize()) != 0:
		return madeKeys{}, fmt.Errorf("%w: %d bytes of shared memory at offset %d", driver.ErrInvalid, in.Length, in.Offset)
	default:
		view, err = st.views.Map(config.FD, int64(in.Offset), int(in.Length))
		if errors.Is(err, unix.ENOMEM) {
			return madeKeys{}, fmt.Errorf("%w: %w", driver.ErrLimit, err)
		} else if err != nil {
			return madeKeys{}, fmt.Errorf("%w: %w", driver.ErrInvalid, err)
		}
		config.Addr = unsafe.Pointer(&view.Mem[0]) // mapped until the region is deregistered
	}
	mr, err := st.table.RegisterMR(c.Object, config)
	h, err := object.Put(st.s, kindMR, mr.Handle, err)
	if view.Mem != nil && err != nil {
		st.views.Unmap(view)
	} else if view.Mem != nil {
		st.regions.Store(h, view)
	}
	return madeKeys{h, mr.LKey, mr.RKey}, err
}
