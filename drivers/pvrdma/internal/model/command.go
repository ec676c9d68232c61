//go:build linux && (amd64 || arm64)

package model

import (
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/drivers/pvrdma/internal/device"
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/internal/rig/fakekernel"
	"github.com/verbena/verbena/verbs/driver"
)

// command does what the kernel's vmw_pvrdma does for each command.
func (m *model) command(c *fakekernel.Command, next func() error) error {
	switch req := c.Req.(type) {
	case *abi.GetContext:
		return answer(c, next, func() []byte { return abi.Bytes(&device.ContextResp{QPTabSize: maxQP}) })
	case *abi.ExQueryDevice:
		return m.queryDevice(c, next)
	case *abi.QueryPort:
		return m.queryPort(c, next)
	case *abi.AllocPD:
		return m.create(c, next, new(state))
	case *abi.RegMR:
		if device.Pages(req.Start, req.Length) > device.MaxPages || driver.Access(req.AccessFlags) != device.Access.FromDevice(req.AccessFlags) {
			return unix.EINVAL
		}
		req.HCAVA = req.Start // the device is never told another
	case *abi.ExCreateCQ:
		req.CQE = uint32(device.RoundUp(int(req.CQE)))
		return m.createRing(c, next, req.CQE, device.CQESize)
	case *abi.CreateXSRQ:
		if m.Version < versionRoCEv2 {
			return unix.EOPNOTSUPP
		}
		if req.MaxSGE > maxSGE {
			return unix.EINVAL
		}
		return m.createRing(c, next, req.MaxWR, device.WQESize(device.RecvHeaderSize, int(req.MaxSGE)))
	case *abi.ModifySRQ:
		if driver.SRQAttrMask(req.AttrMask) != driver.SRQAttrLimit {
			return unix.EINVAL
		}
	case *abi.ExCreateQP:
		return m.createQP(c, next, req)
	case *abi.ExModifyQP:
		return m.modifyQP(stateOf(c.Object), next, &req.Base)
	case *abi.QueryQP:
		err := next()
		c.Resp.(*abi.QueryQPResp).DestQPNum = stateOf(c.Object).remoteQPN
		return err
	case *abi.CreateAH, *abi.AllocMW, *abi.OpenXRCD, *abi.ResizeCQ, *abi.AttachMcast, *abi.DetachMcast:
		return unix.EOPNOTSUPP
	}
	return next()
}

// answer carries out a command, and writes its private response.
func answer(c *fakekernel.Command, next func() error, response func() []byte) error {
	if err := next(); err != nil {
		return err
	}
	b := response()
	if copy(c.DriverOut, b) < len(b) {
		return unix.EFAULT
	}
	return nil
}

func (m *model) create(c *fakekernel.Command, next func() error, s *state) error {
	return answer(c, next, func() []byte { return abi.Bytes(&device.HandleResp{Handle: m.enter(c.Object, s)}) })
}

func (m *model) queryDevice(c *fakekernel.Command, next func() error) error {
	if len(c.DriverIn)+len(c.DriverOut) > 0 {
		return unix.EINVAL
	}
	err := next()
	resp := c.Resp.(*abi.ExQueryDeviceResp)
	a, caps := &resp.Base, deviceCaps
	a.VendorID, a.VendorPartID = device.PCIVendor, device.PCIDevice
	a.MaxQP, a.MaxQPWR, a.MaxCQE, a.MaxSRQWR = maxQP, maxDepth, maxDepth, maxDepth
	a.MaxSGE, a.MaxSGERd, a.MaxSRQSGE = maxSGE, maxSGE, maxSGE
	a.MaxMW, a.MaxResRdAtom, a.MaxMcastGrp, a.MaxMcastQPAttach, a.MaxTotalMcastQPAttach = 0, 0, 0, 0, 0
	if m.Version < versionRoCEv2 {
		a.MaxSRQ, a.MaxSRQWR, a.MaxSRQSGE = 0, 0, 0
	} else {
		caps |= driver.DeviceMemoryExtensions
	}
	a.DeviceCapFlags, resp.DeviceCapFlagsEx = uint32(caps), uint64(caps)
	return err
}

func (m *model) queryPort(c *fakekernel.Command, next func() error) error {
	err := next()
	a := c.Resp.(*abi.QueryPortResp)
	if !has(device.Width, driver.LinkWidth(a.ActiveWidth)) || !has(device.Speed, driver.LinkSpeed(a.ActiveSpeed)) {
		a.ActiveWidth, a.ActiveSpeed = uint8(driver.Width4X), uint8(driver.SpeedEDR)
	}
	// Unlike the kernel, this does not say that GIDs are IP addresses. The C
	// provider would then look for the backend's address on a network interface.
	a.PortCapFlags = 0
	return err
}

func (m *model) createRing(c *fakekernel.Command, next func() error, depth uint32, slot int) error {
	var cmd device.CreateRing
	if copy(abi.Bytes(&cmd), c.DriverIn) < len(abi.Bytes(&cmd)) {
		return unix.EFAULT
	}
	pages, err := pin(c.Context.Memory, cmd.BufAddr, cmd.BufSize)
	if err != nil {
		return err
	}
	q, err := newQueue(c.Context.Memory, pages, device.RecvIndexes, 1, len(pages), depth, slot)
	if err != nil {
		return err
	}
	m.Tape.note("create a ring of %d slots of %d bytes in %d bytes", depth, slot, cmd.BufSize)
	return m.create(c, next, &state{recv: q})
}

func (m *model) createQP(c *fakekernel.Command, next func() error, req *abi.ExCreateQP) error {
	var cmd device.CreateQP
	switch kind := c.Object.Type; {
	case req.CreateFlags != 0, kind != driver.RC && kind != driver.UD:
		return unix.EOPNOTSUPP
	case len(m.kinds[fakekernel.QP]) == maxQP-2:
		return unix.ENOMEM
	case copy(abi.Bytes(&cmd), c.DriverIn) < len(abi.Bytes(&cmd)):
		return unix.EFAULT
	case m.Version >= versionQPHandle && len(c.DriverOut) < len(abi.Bytes(new(device.CreateQPResp))):
		return unix.EOPNOTSUPP
	case max(req.MaxSendSGE, req.MaxRecvSGE) > maxSGE:
		return unix.EINVAL
	}
	req.MaxInlineData = 0
	memory, s := c.Context.Memory, new(state)
	pages, err := pin(memory, cmd.SBufAddr, cmd.SBufSize)
	if err != nil {
		return err
	}
	sendPages := len(pages)
	if s.send, err = newQueue(memory, pages, device.SendIndexes, 1, sendPages, req.MaxSendWR, device.WQESize(device.SendHeaderSize, int(req.MaxSendSGE))); err != nil {
		return err
	}
	if c.Object.SRQ == nil { // one directory lists the send buffer, and then the receive buffer
		more, err := pin(memory, cmd.RBufAddr, cmd.RBufSize)
		if err != nil {
			return err
		}
		pages = append(pages, more...)
		if s.recv, err = newQueue(memory, pages, device.RecvIndexes, sendPages, len(pages), req.MaxRecvWR, device.WQESize(device.RecvHeaderSize, int(req.MaxRecvSGE))); err != nil {
			return err
		}
	}
	if err := next(); err != nil {
		return err
	}
	m.Tape.note("create a QP of type %d: %d sends of %d SGEs in %d bytes, %d receives of %d SGEs in %d bytes",
		req.QPType, req.MaxSendWR, req.MaxSendSGE, cmd.SBufSize, req.MaxRecvWR, req.MaxRecvSGE, cmd.RBufSize)
	handle := m.enter(c.Object, s)
	c.Resp.(*abi.ExCreateQPResp).Base.QPN = handle + m.qpnOffset()
	if !m.OldKernel {
		copy(c.DriverOut, abi.Bytes(&device.CreateQPResp{QPN: handle + m.qpnOffset(), QPHandle: handle}))
	}
	return nil
}

func (m *model) modifyQP(s *state, next func() error, req *abi.ModifyQP) error {
	mask, remote := device.QPAttrs.FromDevice(req.AttrMask), req.DestQPNum
	if mask&driver.AttrState != 0 && !has(device.QPState, driver.QPState(req.QPState)) ||
		mask&driver.AttrMTU != 0 && !has(device.MTU, driver.MTU(req.PathMTU)) ||
		mask&driver.AttrMigration != 0 && !has(device.Migration, driver.MigrationState(req.PathMigState)) {
		return unix.EINVAL
	}
	req.DestQPNum = m.toBackend(remote)
	if err := next(); err != nil {
		return err
	}
	if mask&driver.AttrRemoteQPN != 0 {
		s.remoteQPN = remote
	}
	if mask&driver.AttrState != 0 && driver.QPState(req.QPState) == driver.StateReset {
		s.send.reset() // the indexes in memory are the program's to clear
		s.recv.reset()
	}
	return nil
}
