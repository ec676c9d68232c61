//go:build linux && (amd64 || arm64)

package model

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/internal/rig/fakekernel"
	"github.com/verbena/verbena/verbs/driver"
)

// context is what mlx5_ib keeps for one opening of the device.
type context struct {
	userIndexes bool   // CQEs are of version 1
	uars        []*uar // by handle; nil once destroyed
}

func stateOf(ctx *fakekernel.Context) *context { return ctx.State.(*context) }

// uar returns the UAR of that number, or nil.
func (c *context) uar(number uint32) *uar {
	if i := slices.IndexFunc(c.uars, func(u *uar) bool { return u != nil && u.number == number }); i >= 0 {
		return c.uars[i]
	}
	return nil
}

// checkUserIndex follows verify_assign_uidx.
func (c *context) checkUserIndex(index uint32) error {
	if c.userIndexes != (index != 0xffffff) || index > 0xffffff {
		return unix.EINVAL
	}
	return nil
}

// getContext follows mlx5_ib_alloc_ucontext.
func (d *Device) getContext(c *fakekernel.Command, next func() error) error {
	const devx, dynamicUARs = 1, 2
	in := padded(c.DriverIn, 32)
	total, lowLatency, flags, caps := (host.Uint32(in)+1)&^1, host.Uint32(in[4:]), host.Uint32(in[8:]), host.Uint64(in[24:])
	switch {
	case len(c.DriverIn) != 8 && len(c.DriverIn) < 16:
		return unix.EINVAL
	case flags&^devx != 0, !cleared(in[12:16]), !cleared(in[17:24]):
		return unix.EOPNOTSUPP
	case lowLatency > total-1:
		return unix.EINVAL
	case flags&devx != 0: // the firmware has no user contexts
		return unix.EINVAL
	case caps&dynamicUARs == 0:
		d.fault("a context with static UARs is not modelled")
		return unix.EINVAL
	}
	if err := next(); err != nil {
		return err
	}
	state := &context{userIndexes: in[16] >= 1 && !d.config.OldFirmware}
	c.Context.State = state

	out := make([]byte, 72)
	for offset, value := range map[int]uint32{
		0: 1 << 18, 4: blueFlameSize, 12: 64, 16: maxRecvWQE<<16 | maxSendWQE, 20: maxQueue, 24: maxQueue, 28: maxQueue,
		32: 1, 40: uint32(min(len(out), len(c.DriverOut))), 56: 12, 60: 1,
	} {
		host.PutUint32(out[offset:], value)
	}
	out[45] = 3 // QUERY_DEVICE and CREATE_AH take private bytes
	if state.userIndexes {
		out[44] = 1
	}
	if d.config.NoBlueFlame {
		host.PutUint32(out[4:], 0)
	}
	if d.config.OldKernel {
		host.PutUint32(out[8:], total)
	}
	copy(c.DriverOut, out)
	return nil
}

// queryDevice gives the limits of the card, where the backend can keep up. As in
// Linux 6.1, the depth of a QP is one that no send queue can have.
func (d *Device) queryDevice(c *fakekernel.Command, next func() error) error {
	if len(c.DriverOut) > 0 && len(c.DriverOut) < 8 || !cleared(c.DriverIn) {
		return unix.EINVAL
	}
	if err := next(); err != nil {
		return err
	}
	resp := c.Resp.(*abi.ExQueryDeviceResp)
	a := &resp.Base
	a.VendorID, a.VendorPartID = 0x02c9, 0x1017
	a.MaxQPWR, a.MaxSGE, a.MaxSGERd = maxQueue, min(a.MaxSGE, 30), min(a.MaxSGERd, 30)
	a.MaxCQE, a.MaxSRQWR, a.MaxSRQSGE = min(a.MaxCQE, maxCQ-1), min(a.MaxSRQWR, maxQueue-1), min(a.MaxSRQSGE, maxRecvWQE/16-1)
	a.AtomicCap = uint32(driver.AtomicDevice)
	a.DeviceCapFlags &^= uint32(driver.DeviceResizeSRQ | driver.DeviceResizeQP | driver.DeviceCurrentQPState | driver.DeviceMemoryWindowType2A)
	resp.DeviceCapFlagsEx = uint64(a.DeviceCapFlags)
	if len(c.DriverOut) > 0 {
		host.PutUint32(c.DriverOut[4:], 8)
	}
	return nil
}

// allocPD follows mlx5_ib_alloc_pd, which answers whether or not there is room.
func (d *Device) allocPD(c *fakekernel.Command, next func() error) error {
	if len(c.DriverOut) < 4 {
		return unix.EFAULT
	}
	host.PutUint32(c.DriverOut, d.number())
	return next()
}

// region is where the addresses of a memory key lie in the process.
type region struct{ iova, start uint64 }

func (d *Device) regMR(c *fakekernel.Command, next func() error) error {
	if err := next(); err != nil {
		return err
	}
	req, resp := c.Req.(*abi.RegMR), c.Resp.(*abi.RegMRResp)
	c.Object.State = region{req.HCAVA, req.Start}
	if d.config.Mode == Script {
		resp.Lkey = d.number()<<8 | 0x5a
		resp.Rkey = resp.Lkey
	}
	return nil
}

// allocMW follows mlx5_ib_alloc_mw.
func (d *Device) allocMW(c *fakekernel.Command, next func() error) error {
	if in := padded(c.DriverIn, 8); !cleared(in[:4]) || !cleared(in[5:]) || !cleared(beyond(c.DriverIn, 8)) {
		return unix.EOPNOTSUPP
	}
	if err := next(); err != nil {
		return err
	}
	c.Object.State = driver.MWType(c.Req.(*abi.AllocMW).MWType)
	if d.config.Mode == Script {
		c.Resp.(*abi.AllocMWResp).Rkey = d.number()<<8 | 0xf0 // the low byte soon wraps
	}
	return nil
}

var pageSize = uint64(os.Getpagesize())

// method follows the handlers of MLX5_IB_OBJECT_UAR.
func (d *Device) method(m *fakekernel.Method) error {
	const object, alloc, destroy = 0x1008, 0x1000, 0x1001
	switch {
	case m.Object != object || m.Method != alloc && m.Method != destroy || d.config.OldKernel:
		return unix.EPROTONOSUPPORT
	case m.Context.State == nil:
		return unix.EINVAL
	case m.Method == alloc:
		return d.allocUAR(m)
	}
	if err := checkAttrs(m, map[uint16]uint16{0x1000: 0}); err != nil {
		return err
	}
	uars, handle := stateOf(m.Context).uars, m.Attr(0x1000).Data
	if handle >= uint64(len(uars)) || uars[handle] == nil {
		return unix.ENOENT
	}
	uars[handle] = nil
	return nil
}

// checkAttrs makes the checks of the ioctl core, for a method whose attributes
// are all mandatory and of these sizes.
func checkAttrs(m *fakekernel.Method, sizes map[uint16]uint16) error {
	for i := range m.Attrs {
		attr := &m.Attrs[i]
		switch size, known := sizes[attr.AttrID]; {
		case !known && attr.Flags&abi.AttrMandatory != 0:
			return unix.EPROTONOSUPPORT
		case known && (attr.Len != size || attr.AttrData != 0 || m.Attr(attr.AttrID) != attr):
			return unix.EINVAL
		}
	}
	for id := range sizes {
		if m.Attr(id) == nil {
			return unix.EINVAL
		}
	}
	return nil
}

func (d *Device) allocUAR(m *fakekernel.Method) error {
	const handle, kind, offset, length, number = 0x1000, 0x1001, 0x1002, 0x1003, 0x1004
	if err := checkAttrs(m, map[uint16]uint16{handle: 0, kind: 8, offset: 8, length: 4, number: 4}); err != nil {
		return err
	}
	state, combining := stateOf(m.Context), m.Attr(kind).Data == 0
	switch {
	case m.Attr(kind).Data > 1, combining && d.config.NoBlueFlame:
		return unix.EOPNOTSUPP
	case d.config.MaxUARs > 0 && len(state.uars) >= d.config.MaxUARs:
		return unix.ENOMEM
	}
	n := len(state.uars)
	u := &uar{number: uint32(0x121 + n), offset: (0x900 + uint64(n)) * pageSize, combining: combining}
	state.uars = append(state.uars, u)
	m.Attr(handle).Data = uint64(n)
	for id, value := range map[uint16]uint64{offset: u.offset, length: pageSize, number: uint64(u.number)} {
		if err := m.Out(id, host.AppendUint64(nil, value)); err != nil {
			return err
		}
	}
	return nil
}

// mmap follows mlx5_ib_mmap_offset and rdma_user_mmap_io.
func (d *Device) mmap(ctx *fakekernel.Context, offset, length uint64) error {
	if u := stateOf(ctx).uarAt(offset); u == nil || u.offset != offset || length != pageSize {
		return unix.EINVAL
	}
	return nil
}

// pin returns the error of pinning a ring and its doorbell record. The device
// addresses a ring in 64ths of a page.
func (d *Device) pin(ctx *fakekernel.Context, ring, size, record uint64) error {
	if most := uint64(d.config.MaxPinned); most != 0 && size > most {
		return unix.ENOMEM // as ib_umem_get
	}
	if size > 0 {
		if err := ctx.Memory.Check(ring, size, true); err != nil {
			return err
		}
		if ring%64 != 0 {
			return unix.EINVAL
		}
	}
	return ctx.Memory.Check(record&^(pageSize-1), pageSize, true)
}
