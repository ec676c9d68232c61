//go:build linux && (amd64 || arm64)

package model

import (
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/internal/rig/fakekernel"
	"github.com/verbena/verbena/verbs/driver"
)

// errDeviceRefuses is what pvrdma_cmd_post makes of the device's error register.
const errDeviceRefuses = unix.EFAULT

// command does what the kernel's vmw_pvrdma does for each command.
func (m *model) command(c *fakekernel.Command, next func() error) error {
	if m.interrupted(c) {
		return unix.ETIMEDOUT
	}
	switch req := c.Req.(type) {
	case *abi.GetContext:
		return answer(c, next, func() uint32 { return maxQP })
	case *abi.ExQueryDevice:
		return m.queryDevice(c, next)
	case *abi.QueryPort:
		return m.queryPort(c, next)
	case *abi.AllocPD:
		return m.create(c, next, new(state))
	case *abi.RegMR:
		return registerMR(next, req)
	case *abi.ExCreateCQ:
		req.CQE = powerOfTwo(req.CQE)
		if req.CQE > maxDepth {
			return unix.EINVAL
		}
		return m.createRing(c, next, req.CQE, cqeSize)
	case *abi.CreateXSRQ:
		if m.Version < versionRoCEv2 {
			return unix.EOPNOTSUPP
		}
		if req.MaxWR > maxDepth || req.MaxSGE > maxSGE {
			return unix.EINVAL
		}
		return m.createRing(c, next, req.MaxWR, slotSize(recvHeaderSize, req.MaxSGE))
	case *abi.ModifySRQ:
		// A new depth that comes with a limit is not passed on, and nothing says so.
		req.AttrMask &= uint32(driver.SRQAttrLimit)
		if req.AttrMask == 0 {
			return unix.EINVAL
		}
	case *abi.ExCreateQP:
		return m.createQP(c, next, req)
	case *abi.ExModifyQP:
		return m.modifyQP(c.Object, next, &req.Base)
	case *abi.QueryQP:
		return m.queryQP(c, next)
	case *abi.CreateAH, *abi.AllocMW, *abi.OpenXRCD, *abi.ResizeCQ, *abi.AttachMcast, *abi.DetachMcast:
		return unix.EOPNOTSUPP
	}
	return next()
}

func words(first, second uint32) []byte {
	return host.AppendUint32(host.AppendUint32(nil, first), second)
}

// answer carries out a command whose private response is a number and a reserved word.
func answer(c *fakekernel.Command, next func() error, number func() uint32) error {
	if err := next(); err != nil {
		return err
	}
	response := words(number(), 0)
	if copy(c.DriverOut, response) < len(response) {
		return unix.EFAULT
	}
	return nil
}

func (m *model) create(c *fakekernel.Command, next func() error, s *state) error {
	return answer(c, next, func() uint32 { return m.enter(c.Object, s) })
}

// queryDevice follows pvrdma_query_device.
func (m *model) queryDevice(c *fakekernel.Command, next func() error) error {
	if len(c.DriverIn)+len(c.DriverOut) > 0 {
		return unix.EINVAL
	}
	if err := next(); err != nil {
		return err
	}
	resp := c.Resp.(*abi.ExQueryDeviceResp)
	backend := resp.Base
	caps := deviceCaps
	if m.Version >= versionRoCEv2 {
		caps |= driver.DeviceMemoryExtensions
	}
	// What is not named here, the kernel leaves at zero.
	*resp = abi.ExQueryDeviceResp{ResponseLength: resp.ResponseLength, DeviceCapFlagsEx: uint64(caps), Base: abi.QueryDeviceResp{
		FWVer: backend.FWVer, NodeGUID: backend.NodeGUID, SysImageGUID: backend.SysImageGUID, PhysPortCnt: backend.PhysPortCnt,
		VendorID: 0x15ad, VendorPartID: 0x0820, HWVer: backend.HWVer, DeviceCapFlags: uint32(caps), AtomicCap: uint32(driver.AtomicDevice),
		MaxPD: backend.MaxPD, MaxMR: backend.MaxMR, MaxMRSize: backend.MaxMRSize, PageSizeCap: backend.PageSizeCap,
		MaxCQ: backend.MaxCQ, MaxCQE: maxDepth, MaxAH: backend.MaxAH, MaxPkeys: backend.MaxPkeys,
		MaxQP: maxQP, MaxQPWR: maxDepth, MaxSGE: maxSGE, MaxSGERd: maxSGE,
		MaxQPRdAtom: backend.MaxQPRdAtom, MaxQPInitRdAtom: backend.MaxQPInitRdAtom, LocalCAAckDelay: backend.LocalCAAckDelay,
	}}
	if m.Version >= versionRoCEv2 {
		resp.Base.MaxSRQ = backend.MaxSRQ
		resp.Base.MaxSRQWR = maxDepth
		resp.Base.MaxSRQSGE = maxSGE
	}
	return nil
}

// queryPort follows pvrdma_query_port.
func (m *model) queryPort(c *fakekernel.Command, next func() error) error {
	const width4X, speedEDR, hasCM = 2, 32, 1 << 16
	err := next()
	a := c.Resp.(*abi.QueryPortResp)
	a.ActiveWidth, a.ActiveSpeed = width4X, speedEDR
	// Unlike the kernel, this does not say that GIDs are IP addresses. The C
	// provider would then look for the backend's address on a network interface.
	a.PortCapFlags = hasCM
	return err
}

// registerMR follows pvrdma_reg_user_mr.
func registerMR(next func() error, req *abi.RegMR) error {
	const knownRights = 0x7f // enum pvrdma_access_flags; the kernel passes on any
	switch {
	case req.Length == 0, pagesOf(req.Start, req.Length) > maxPages:
		return unix.EINVAL
	case req.AccessFlags&^knownRights != 0:
		return errDeviceRefuses
	}
	req.HCAVA = req.Start // the device is never told another
	return next()
}

// createRing makes a CQ or an SRQ, whose buffer starts with the page of indexes.
func (m *model) createRing(c *fakekernel.Command, next func() error, depth, slot uint32) error {
	const requestSize = 16
	if len(c.DriverIn) < requestSize {
		return unix.EFAULT
	}
	size := host.Uint32(c.DriverIn[8:])
	pages, err := pin(c.Context.Memory, host.Uint64(c.DriverIn), size)
	if err != nil {
		return err
	}
	q, err := newQueue(c.Context.Memory, pages[0]+recvIndexes, pages[1:], depth, slot)
	if err != nil {
		return err
	}
	m.Tape.note("create a ring of %d slots of %d bytes in %d bytes", depth, slot, size)
	return m.create(c, next, &state{recv: q})
}
