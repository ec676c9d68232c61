//go:build linux && (amd64 || arm64)

package model

import (
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/internal/rig/fakekernel"
	"github.com/verbena/verbena/verbs/driver"
)

// modifyQP follows mlx5_ib_modify_qp and mlx5_set_path.
func (d *Device) modifyQP(c *fakekernel.Command, next func() error) error {
	req, in := &c.Req.(*abi.ExModifyQP).Base, padded(c.DriverIn, 16)
	mask, to := driver.AttrMask(req.AttrMask), driver.QPState(req.QPState)
	switch {
	case len(c.DriverIn) > 0 && len(c.DriverIn) < 16:
		return unix.EINVAL
	case !cleared(in[:4]), !cleared(in[10:12]), !cleared(beyond(c.DriverIn, 16)):
		return unix.EOPNOTSUPP
	case mask&driver.AttrState != 0 && to == driver.StateSQD: // its table of moves has none to there
		return unix.EINVAL
	}
	asked := *req
	if mask&driver.AttrPath != 0 {
		if err := d.checkPath(req.Dest.IsGlobal, req.Dest.SGIDIndex, req.Dest.StaticRate); err != nil {
			return err
		}
		d.routeConnection(req)
	}
	if err := next(); err != nil {
		return err
	}
	q, _ := c.Object.State.(*qp)
	if q == nil { // a further handle of an XRC receive QP
		return nil
	}
	if mask&driver.AttrPath != 0 {
		q.path, q.peer = asked.Dest, asked.DestQPNum
	}
	if mask&driver.AttrState != 0 {
		q.moved(to)
		d.dropStale()
	}
	return nil
}

// queryQP follows mlx5_ib_query_qp, which reports what the card holds.
func (d *Device) queryQP(c *fakekernel.Command, next func() error) error {
	if err := next(); err != nil {
		return err
	}
	resp := c.Resp.(*abi.QueryQPResp)
	// set_qpc_atomic_flags withholds the rights to read and to atomics until there
	// are responder resources, which come with the move to RTR.
	if resp.MaxDestRdAtomic == 0 {
		resp.QPAccessFlags &= uint32(driver.RemoteWrite)
	}
	resp.QPAccessFlags &= uint32(driver.RemoteAccess)
	// The card keeps the logarithms of the depths.
	resp.MaxRdAtomic = uint8(roundUp(uint32(resp.MaxRdAtomic)))
	resp.MaxDestRdAtomic = uint8(roundUp(uint32(resp.MaxDestRdAtomic)))
	// Only the program knows how it has divided its send queue.
	resp.MaxSendWR = 0
	resp.MaxSendSGE = 0
	resp.MaxInlineData = 0
	if q, _ := c.Object.State.(*qp); q != nil && d.config.InfiniBand {
		resp.Dest, resp.DestQPNum = q.path, q.peer
	}
	return nil
}
