package verbs

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/verbena/verbena/verbs/driver"
)

// Reregister moves the region to pd, which may be its own, and gives it other rights.
// If buf is not nil, it replaces the memory as in [PD.Register]. Otherwise the region
// keeps its memory and its address, and ZeroBased stays as it was. Memory of
// [PD.Alloc] is freed only by Close. Reregister needs FeatureReregister, and a device
// may still refuse some changes as unsupported. It fails with [ErrBusy] while a window
// is bound.
//
// The keys may change, and after an error the region may be fit only for Close. On the
// userspace device neither happens, and requests may be in flight. No other method of
// the region may run at the same time.
func (mr *MR) Reregister(pd *PD, buf []byte, access Access) error {
	c := mr.obj.hca
	if c.attr.Features&FeatureReregister == 0 {
		return failed("Reregister", fmt.Errorf("the device cannot change a region; close it and register again: %w", errors.ErrUnsupported))
	}
	return failed("Reregister", c.use(func() error {
		if buf == nil {
			return mr.changeRights(pd, access)
		}
		return mr.changeMemory(pd, buf, access)
	}, mr, pd))
}

func (mr *MR) changeRights(pd *PD, access Access) error {
	access &^= ZeroBased
	if err := pd.checkRegion(1, access); err != nil {
		return err
	}
	if err := mr.change(pd, driver.MRChange{Access: access}); err != nil {
		return err
	}
	mr.access = access | mr.access&ZeroBased
	return nil
}

func (mr *MR) changeMemory(pd *PD, buf []byte, access Access) error {
	if err := pd.checkRegion(len(buf), access); err != nil {
		return err
	}
	unpin := pin(buf)
	config := driver.MRConfig{Addr: unsafe.Pointer(&buf[0]), Length: uint64(len(buf)), IOVA: address(buf), Access: access}
	err := mr.obj.hca.place(&config)
	if err == nil {
		err = mr.change(pd, driver.MRChange{Access: config.Access, Addr: config.Addr, Length: config.Length, IOVA: config.IOVA})
	}
	if err != nil {
		unpin()
		return err
	}
	mr.unpin()
	mr.unpin = unpin
	mr.mem = buf
	mr.addr = config.IOVA
	mr.length = len(buf)
	mr.access = access
	return nil
}

// change calls the driver. Meanwhile the region is a user of both PDs, so whichever
// closes waits for it.
func (mr *MR) change(pd *PD, change driver.MRChange) error {
	c := mr.obj.hca
	c.mu.Lock()
	if pd.obj.state != lifeOpen {
		c.mu.Unlock()
		return fmt.Errorf("%v: %w", pd, ErrClosed)
	}
	at := slices.IndexFunc(mr.obj.uses, func(used *object) bool { return used.stage == stageDomains })
	if pd.obj.users == nil {
		pd.obj.users = map[*object]struct{}{}
	}
	pd.obj.users[&mr.obj] = struct{}{}
	c.mu.Unlock()

	change.PD = pd.obj.handle
	got, err := c.table.ReregisterMR(mr.obj.handle, change)
	if errors.Is(err, ErrBusy) {
		err = mr.blame(err)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	delete(pd.obj.users, &mr.obj)
	if err != nil {
		mr.obj.uses[at].users[&mr.obj] = struct{}{}
		return err
	}
	delete(mr.obj.uses[at].users, &mr.obj)
	pd.obj.users[&mr.obj] = struct{}{}
	mr.obj.uses[at] = &pd.obj
	mr.obj.handle = got.Handle
	mr.lkey, mr.rkey = got.LKey, got.RKey
	return nil
}

// Redirect has the device read and write memory in place of the region's own bytes,
// which may be unmapped once it has returned. Requests may be in flight, and keys and
// windows stay. It lasts until the region is closed or given other memory, and is slow.
// It needs FeatureRedirect, and is for memory that the caller does not control, such
// as that of a C library or of another process.
func (mr *MR) Redirect(memory Memory) error {
	c := mr.obj.hca
	switch {
	case memory == nil:
		return failed("Redirect", fmt.Errorf("%w: the memory is nil", ErrInvalid))
	case c.attr.Features&FeatureRedirect == 0:
		return failed("Redirect", fmt.Errorf("the device reaches only the pages that it has pinned: %w", errors.ErrUnsupported))
	}
	return failed("Redirect", c.use(func() error { return c.table.RedirectMR(mr.obj.handle, memory) }, mr))
}
