package verbs

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/verbs/driver"
)

// MW is a memory window: a peer's right to a part of a region, which is granted
// by posting OpBindMW and can be taken back just as quickly.
type MW struct {
	obj  object
	kind MWType

	// The last bind that was posted. Atomics, since a lock would make the
	// request that names the window escape to the heap.
	rkey                 atomic.Uint32
	region, addr, length atomic.Uint64
}

// Bind says what OpBindMW binds.
type Bind struct {
	_      struct{}
	Window *MW
	// Region needs the right WindowBind. It is nil, with Length 0, to unbind a
	// window of type 1.
	Region         *MR
	Offset, Length int
	Access         Access // of RemoteAccess and ZeroBased
	// Key chooses the low byte of a type 2 window's next key; the rest of it is
	// the device's. The default is one more than the last. It needs verbs 1.1.
	Key *uint8
}

// AllocMW returns a window that is not yet bound.
func (pd *PD) AllocMW(kind MWType) (*MW, error) {
	c := pd.obj.hca
	needs, known := map[MWType]DeviceCaps{MWType1: DeviceMemoryWindow, MWType2: DeviceMemoryWindowType2A | DeviceMemoryWindowType2B}[kind]
	if !known {
		return nil, failed("AllocMW", fmt.Errorf("%w: %v is neither MWType1 nor MWType2", ErrInvalid, kind))
	}
	if c.attr.Caps&needs == 0 {
		return nil, failed("AllocMW", pd.whyNoWindow(kind))
	}
	mw := &MW{obj: object{stage: stageWindows}, kind: kind}
	err := c.create(mw, "MW", []Object{pd}, func() (driver.Handle, error) {
		got, err := c.table.AllocMW(pd.obj.handle, kind)
		mw.rkey.Store(got.RKey)
		return got.Handle, err
	}, func() error { return gone(c.table.DeallocMW(mw.obj.handle)) })
	if err != nil {
		return nil, failed("AllocMW", err)
	}
	return mw, nil
}

// whyNoWindow asks a driver that has the call, and offers no window at all, for its reason.
func (pd *PD) whyNoWindow(kind MWType) error {
	c := pd.obj.hca
	if c.attr.MaxMW == 0 && c.ref.Has("AllocMW") && pd.obj.pin() {
		defer pd.obj.unpin()
		got, err := c.table.AllocMW(pd.obj.handle, kind)
		if errors.Is(err, errors.ErrUnsupported) {
			return err
		}
		if err == nil {
			_ = c.table.DeallocMW(got.Handle) // the refusal below is what matters
		}
	}
	return fmt.Errorf("the device has no windows of %v: %w", kind, errors.ErrUnsupported)
}

func (mw *MW) base() *object {
	if mw == nil {
		return nil
	}
	return &mw.obj
}

func (mw *MW) String() string { return mw.obj.String() }

// Close unbinds the window and frees it.
func (mw *MW) Close() error { return mw.obj.close() }

// Type returns the type of the window.
func (mw *MW) Type() MWType { return mw.kind }

// RKey returns the key of the last bind that was posted. Every bind changes it,
// unless Bind.Key chooses the same again.
func (mw *MW) RKey() uint32 { return mw.rkey.Load() }

// Remote returns what a peer needs in order to use the last bind that was posted.
func (mw *MW) Remote() RemoteBuffer {
	return RemoteBuffer{Addr: mw.addr.Load(), Length: mw.length.Load(), RKey: mw.rkey.Load()}
}

// pendingBind is a bind on its way to the driver.
type pendingBind struct {
	driver.Bind
	previousKey uint32
}

// pin checks the bind, keeps its objects open and translates it. Its range is
// left to the device unless checked is set.
func (b *Bind) pin(c *Context, into *pendingBind, checked bool) error {
	switch {
	case b == nil || b.Window == nil:
		return fmt.Errorf("%w: OpBindMW needs Bind.Window", ErrInvalid)
	case b.Region == nil && (b.Length != 0 || b.Window.kind != MWType1):
		return fmt.Errorf("%w: OpBindMW needs Bind.Region", ErrInvalid)
	case b.Window.obj.hca != c || b.Region != nil && b.Region.obj.hca != c:
		return fmt.Errorf("%w: the window or the region belongs to another Context", ErrInvalid)
	case checked && (b.Offset < 0 || b.Length < 0 || b.Region != nil && b.Length > b.Region.length-b.Offset):
		return fmt.Errorf("%w: Bind.Offset %d and Length %d lie outside the region", ErrInvalid, b.Offset, b.Length)
	case b.Access&^(RemoteAccess|ZeroBased) != 0:
		return fmt.Errorf("%w: Bind.Access %v is not a right of a window", ErrInvalid, b.Access&^(RemoteAccess|ZeroBased))
	case b.Key != nil && b.Window.kind != MWType2:
		return fmt.Errorf("%w: Bind.Key is only for a window of type 2", ErrInvalid)
	case b.Key != nil && c.Version() < iface.V(1, 1):
		return fmt.Errorf("Bind.Key needs verbs 1.1, and the driver has %v: %w", c.Version(), errors.ErrUnsupported)
	case !b.Window.obj.pin():
		return fmt.Errorf("Bind.Window: %w", ErrClosed)
	case b.Region != nil && !b.Region.obj.pin():
		b.Window.obj.unpin()
		return fmt.Errorf("Bind.Region: %w", ErrClosed)
	}
	into.previousKey = b.Window.rkey.Load()
	low := uint8(into.previousKey) + 1
	if b.Key != nil {
		low = *b.Key
	}
	into.Bind = driver.Bind{MW: b.Window.obj.handle, Length: uint64(b.Length), Access: b.Access, RKey: into.previousKey&^0xff | uint32(low)}
	if b.Region != nil {
		into.MR, into.Addr = b.Region.obj.handle, b.Region.addr+uint64(b.Offset)
	}
	// The key moves on at once, so that a second bind in this batch gets the next.
	b.Window.rkey.Store(into.RKey)
	return nil
}

// undo gives the window its key back, after a bind that was not posted.
func (b *Bind) undo(bound *pendingBind) { b.Window.rkey.Store(bound.previousKey) }

// unpin ends pin.
func (b *Bind) unpin(bound *pendingBind, posted bool) {
	mw := b.Window
	if posted {
		addr, region := bound.Addr, uint64(0)
		if b.Access&ZeroBased != 0 {
			addr = 0
		}
		if b.Region != nil {
			region = b.Region.obj.id
		}
		mw.addr.Store(addr)
		mw.length.Store(bound.Length)
		mw.region.Store(region)
	}
	mw.obj.unpin()
	if b.Region != nil {
		b.Region.obj.unpin()
	}
}
