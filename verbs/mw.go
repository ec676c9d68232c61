package verbs

import (
	"errors"
	"fmt"
	"sync/atomic"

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
}

// AllocMW returns a window that is not yet bound.
func (pd *PD) AllocMW(kind MWType) (*MW, error) {
	c := pd.obj.hca
	needs, known := map[MWType]DeviceCaps{MWType1: DeviceMemoryWindow, MWType2: DeviceMemoryWindowType2A | DeviceMemoryWindowType2B}[kind]
	if !known {
		return nil, failed("AllocMW", fmt.Errorf("%w: %v is neither MWType1 nor MWType2", ErrInvalid, kind))
	}
	if c.attr.Caps&needs == 0 {
		return nil, failed("AllocMW", fmt.Errorf("the device has no windows of %v: %w", kind, errors.ErrUnsupported))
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

// RKey returns the key of the last bind that was posted. Every bind changes it.
func (mw *MW) RKey() uint32 { return mw.rkey.Load() }

// Remote returns what a peer needs in order to use the last bind that was posted.
func (mw *MW) Remote() RemoteBuffer {
	return RemoteBuffer{Addr: mw.addr.Load(), Length: mw.length.Load(), RKey: mw.rkey.Load()}
}

// pin checks the bind, keeps its objects open and translates it.
func (b *Bind) pin(c *Context, into *driver.Bind) error {
	switch {
	case b == nil || b.Window == nil:
		return fmt.Errorf("%w: OpBindMW needs Bind.Window", ErrInvalid)
	case b.Region == nil && (b.Length != 0 || b.Window.kind != MWType1):
		return fmt.Errorf("%w: OpBindMW needs Bind.Region", ErrInvalid)
	case b.Window.obj.hca != c || b.Region != nil && b.Region.obj.hca != c:
		return fmt.Errorf("%w: the window or the region belongs to another Context", ErrInvalid)
	case b.Offset < 0 || b.Length < 0 || b.Region != nil && b.Length > b.Region.length-b.Offset:
		return fmt.Errorf("%w: Bind.Offset %d and Length %d lie outside the region", ErrInvalid, b.Offset, b.Length)
	case b.Access&^(RemoteAccess|ZeroBased) != 0:
		return fmt.Errorf("%w: Bind.Access %v is not a right of a window", ErrInvalid, b.Access&^(RemoteAccess|ZeroBased))
	case !b.Window.obj.pin():
		return fmt.Errorf("Bind.Window: %w", ErrClosed)
	case b.Region != nil && !b.Region.obj.pin():
		b.Window.obj.unpin()
		return fmt.Errorf("Bind.Region: %w", ErrClosed)
	}
	*into = driver.Bind{MW: b.Window.obj.handle, Length: uint64(b.Length), Access: b.Access, RKey: stepKey(b.Window.rkey.Load(), 1)}
	if b.Region != nil {
		into.MR, into.Addr = b.Region.obj.handle, b.Region.addr+uint64(b.Offset)
	}
	// The key moves on at once, so that a second bind in this batch gets the next.
	b.Window.rkey.Store(into.RKey)
	return nil
}

// unpin ends pin. If the bind was not posted, the window is as it was before.
func (b *Bind) unpin(bound *driver.Bind, posted bool) {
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
	} else {
		mw.rkey.Store(stepKey(mw.rkey.Load(), -1))
	}
	mw.obj.unpin()
	if b.Region != nil {
		b.Region.obj.unpin()
	}
}

// stepKey changes the low byte of a key, which belongs to the consumer.
func stepKey(key uint32, by int8) uint32 { return key&^0xff | (key+uint32(by))&0xff }
