//go:build linux && (amd64 || arm64)

package model

import (
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/internal/rig/fakekernel"
	"github.com/verbena/verbena/verbs/driver"
	xrc "github.com/verbena/verbena/xrc/driver"
)

// backendCQDepth is the depth of a CQ in the backend, which only holds
// completions until the model has made CQEs of them.
func (d *Device) backendCQDepth(entries uint32) uint32 {
	return min(entries+2048, uint32(d.backend.MaxCQDepth))
}

// createCQ follows mlx5_ib_create_cq and create_cq_user.
func (d *Device) createCQ(c *fakekernel.Command, next func() error) error {
	const padded128, hasUAR, realTime = 1, 2, 4
	req, in := c.Req.(*abi.ExCreateCQ), padded(c.DriverIn, 32)
	q := &cq{object: c.Object, record: host.Uint64(in[8:]), uar: stateOf(c.Context).uar(uint32(host.Uint16(in[24:])))}
	q.addr, q.stride = host.Uint64(in), host.Uint32(in[16:])
	flags := host.Uint16(in[22:])
	switch {
	case req.CQE >= maxCQ, len(c.DriverIn) < 22, flags&^(padded128|hasUAR|realTime) != 0,
		q.stride != 64 && q.stride != 128, !cleared(in[26:]):
		return unix.EINVAL
	case req.Flags != 0, in[20] == 1, flags&padded128 != 0: // this card has no time stamps, compression or padding
		return unix.EOPNOTSUPP
	case flags&hasUAR == 0, q.uar == nil:
		return unix.EINVAL
	case len(c.DriverOut) < 4:
		return unix.EFAULT
	}
	q.entries = roundUp(req.CQE + 1)
	if err := d.pin(c.Context, q.addr, q.size(), q.record); err != nil {
		return err
	}
	req.CQE = d.backendCQDepth(q.entries)
	if err := next(); err != nil {
		return err
	}
	q.number, c.Object.State, c.Resp.(*abi.ExCreateCQResp).Base.CQE = d.number(), q, q.entries-1
	host.PutUint32(c.DriverOut, q.number)
	d.cqs = append(d.cqs, q)
	if d.config.CreatedCQ != nil {
		d.config.CreatedCQ(q.addr, int(q.entries))
	}
	return nil
}

// resizeCQ follows mlx5_ib_resize_cq and resize_user.
func (d *Device) resizeCQ(c *fakekernel.Command, next func() error) error {
	req, resp, q := c.Req.(*abi.ResizeCQ), c.Resp.(*abi.ResizeCQResp), c.Object.State.(*cq)
	if req.CQE < 1 || req.CQE >= maxCQ {
		return unix.EINVAL
	}
	in := padded(c.DriverIn, 16)
	to := ring{addr: host.Uint64(in), stride: uint32(host.Uint16(in[8:])), entries: roundUp(req.CQE + 1)}
	switch {
	case to.entries == q.entries:
		resp.CQE = q.entries - 1
		return nil
	case len(c.DriverIn) < 16:
		return unix.EFAULT
	case !cleared(in[10:]), to.stride != 64 && to.stride != 128, q.unread() >= to.entries:
		return unix.EINVAL
	}
	if err := d.pin(c.Context, to.addr, to.size(), q.record); err != nil {
		return err
	}
	req.CQE = d.backendCQDepth(to.entries)
	if err := next(); err != nil {
		return err
	}
	q.write(&cqe{63: 5 << 4}) // the mark of a resize
	q.ring, resp.CQE = to, to.entries-1
	return nil
}

// createSRQ follows mlx5_ib_create_srq and create_srq_user.
func (d *Device) createSRQ(c *fakekernel.Command, next func() error) error {
	req, in := c.Req.(*abi.CreateXSRQ), padded(c.DriverIn, 32)
	if req.MaxWR >= maxQueue || req.MaxSGE > maxRecvWQE/16 || !cleared(in[20:24]) || !cleared(beyond(c.DriverIn, 28)) {
		return unix.EINVAL
	}
	r := &receiver{object: c.Object, record: host.Uint64(in[8:]), linked: true, userIndex: host.Uint32(in[24:]), on: true}
	r.ring = ring{addr: host.Uint64(in), entries: roundUp(req.MaxWR + 1), stride: max(32, roundUp(16+16*req.MaxSGE))}
	if c.Object.Domain != nil {
		if len(c.DriverIn) < 28 {
			return unix.EINVAL
		}
		if err := stateOf(c.Context).checkUserIndex(r.userIndex); err != nil {
			return err
		}
	}
	if err := d.pin(c.Context, r.addr, r.size(), r.record); err != nil {
		return err
	}
	if r.stride > maxRecvWQE || host.Uint32(in[16:]) != 0 { // the firmware's limit; signatures are not modelled
		return unix.EINVAL
	}
	asked := req.MaxSGE
	r.sges = min(int(r.stride/16-1), d.backend.MaxSRQSGE)
	req.MaxWR, req.MaxSGE = min(max(r.entries-1, 1), uint32(d.backend.MaxSRQDepth)), uint32(r.sges)
	if err := next(); err != nil {
		return err
	}
	number := c.Object.Num
	if c.Object.Domain == nil || d.config.Mode == Script {
		number = d.number()
	}
	resp := c.Resp.(*abi.CreateSRQResp)
	if resp.MaxWR, resp.MaxSGE = r.entries-1, asked; c.Object.Domain != nil {
		resp.SRQN = number
	}
	copy(c.DriverOut, host.AppendUint32(nil, number))
	c.Object.State, d.receivers = r, append(d.receivers, r)
	return nil
}

// modifySRQ follows mlx5_ib_modify_srq.
func (d *Device) modifySRQ(c *fakekernel.Command, next func() error) error {
	req := c.Req.(*abi.ModifySRQ)
	mask := driver.SRQAttrMask(req.AttrMask)
	if mask&driver.SRQAttrDepth != 0 || mask&driver.SRQAttrLimit != 0 && req.SRQLimit >= c.Object.State.(*receiver).entries {
		return unix.EINVAL
	}
	return next()
}

// The flags of a QP that this card has.
const (
	qpScatter      = 1 << 1
	qpAllowScatter = 1 << 8
	qpHasUAR       = 1 << 10
)

// createQP follows mlx5_ib_create_qp, create_user_qp and _create_user_qp.
func (d *Device) createQP(c *fakekernel.Command, next func() error) error {
	req, in, state := c.Req.(*abi.ExCreateQP), padded(c.DriverIn, 56), stateOf(c.Context)
	flags := host.Uint32(in[28:])
	q := &qp{object: c.Object, record: host.Uint64(in[8:]), userIndex: host.Uint32(in[32:]), uar: state.uar(host.Uint32(in[36:]))}
	if len(c.DriverIn) < 48 || !cleared(beyond(c.DriverIn, 54)) || flags&^(qpScatter|qpAllowScatter|qpHasUAR) != 0 {
		return unix.EINVAL
	}
	if err := state.checkUserIndex(q.userIndex); err != nil {
		return err
	}
	asked := *req
	if c.Object.Type != xrc.TypeRecv {
		if flags&qpHasUAR == 0 || q.uar == nil {
			return unix.EINVAL
		}
		if err := d.layOut(q, req, in); err != nil {
			return err
		}
	}
	if err := next(); err != nil {
		return err
	}
	if q.number = c.Object.Num; d.config.Mode == Script {
		q.number = d.number()
	}
	resp := &c.Resp.(*abi.ExCreateQPResp).Base
	resp.QPN, resp.MaxSendWR, resp.MaxSendSGE, resp.MaxInlineData = q.number, asked.MaxSendWR, asked.MaxSendSGE, asked.MaxInlineData
	resp.MaxRecvWR, resp.MaxRecvSGE = 0, 0
	if q.recv != nil {
		resp.MaxRecvWR, resp.MaxRecvSGE = asked.MaxRecvWR, asked.MaxRecvSGE
		d.receivers = append(d.receivers, q.recv)
	}
	copy(c.DriverOut, host.AppendUint32(nil, 1<<31)) // the register is none of the kernel's
	q.scatter = scatterModeOf(c.Object, flags)
	c.Object.State, d.qps = q, append(d.qps, q)
	return nil
}

// layOut finds the rings of a QP, and sizes the backend's queues for them.
func (d *Device) layOut(q *qp, req *abi.ExCreateQP, in []byte) error {
	o := q.object
	blocks, wqes, shift := host.Uint32(in[16:]), host.Uint32(in[20:]), host.Uint32(in[24:])
	hasRecv := o.Type != xrc.TypeSend && o.SRQ == nil && req.MaxRecvWR > 0
	switch {
	case req.MaxRecvWR > maxQueue, !hasRecv && (wqes != 0 || shift != 0), blocks > maxQueue, blocks&(blocks-1) != 0:
		return unix.EINVAL
	case hasRecv && (shift < 4 || shift > 31 || 1<<shift > maxRecvWQE || wqes > maxQueue || wqes != roundUp(wqes)): // the firmware
		return unix.EINVAL
	}
	recv := ring{addr: host.Uint64(in), entries: wqes, stride: 1 << shift}
	q.ring = ring{addr: recv.addr + recv.size(), entries: blocks, stride: 64}
	if err := d.pin(o.Context, recv.addr, recv.size()+q.size(), q.record); err != nil {
		return err
	}
	if q.addr%64 != 0 {
		d.fault("a send queue starts within a basic block, at %#x", q.addr)
	}
	// WQEs wait in the ring while the backend has no room.
	q.sges, q.inline = int(min(req.MaxSendSGE, uint32(d.backend.MaxSGE))), int(min(req.MaxInlineData, uint32(d.backend.MaxInline)))
	req.MaxSendWR, req.MaxSendSGE, req.MaxInlineData = min(max(blocks, 1), 64), uint32(max(q.sges, 1)), uint32(q.inline)
	if hasRecv {
		q.recv = &receiver{object: o, ring: recv, record: q.record, userIndex: q.userIndex, sges: min(int(recv.stride/16), d.backend.MaxSGE)}
		req.MaxRecvWR, req.MaxRecvSGE = min(wqes, uint32(d.backend.MaxQPDepth)), uint32(q.recv.sges)
	}
	return nil
}
