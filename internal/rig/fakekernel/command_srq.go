//go:build linux && (amd64 || arm64)

package fakekernel

import (
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/verbs/driver"
	xrcdriver "github.com/verbena/verbena/xrc/driver"
)

func createBasicSRQ(c *Command, in []byte) ([]byte, error) {
	var req abi.CreateSRQ
	copy(abi.Bytes(&req), in)
	return padded(checkCreateSRQ, createSRQ)(c, abi.Bytes(&abi.CreateXSRQ{
		UserHandle: req.UserHandle, SRQType: abi.SRQTBasic, PDHandle: req.PDHandle,
		MaxWR: req.MaxWR, MaxSGE: req.MaxSGE, SRQLimit: req.SRQLimit,
	}))
}

func checkCreateSRQ(c *Command, req *abi.CreateXSRQ) {
	c.Cmd = abi.CmdCreateSRQ
	c.create(&Object{Kind: SRQ, userHandle: req.UserHandle, PD: c.lookup(PD, req.PDHandle)})
	switch req.SRQType {
	case abi.SRQTBasic:
	case abi.SRQTXRC:
		c.Object.Domain, c.Object.RecvCQ = c.lookup(XRCD, req.XRCDHandle), c.lookup(CQ, req.CQHandle)
	default:
		c.refuse(unix.EOPNOTSUPP)
	}
}

func createSRQ(c *Command, req *abi.CreateXSRQ, resp *abi.CreateSRQResp) (err error) {
	srq, k := c.Object, c.Context.kernel
	config := driver.SRQConfig{Depth: int(req.MaxWR), MaxSGE: int(req.MaxSGE), Cookie: srq.cookie}
	var made xrcdriver.SRQ
	if srq.Domain != nil {
		made, err = k.xrc.CreateSRQ(srq.Domain.Backend, srq.PD.Backend, srq.RecvCQ.Backend, config)
	} else {
		made.SRQ, err = k.verbs.CreateSRQ(srq.PD.Backend, config)
	}
	if err != nil {
		return err
	}
	srq.Num, srq.PostRecv = made.Num, made.PostRecv
	*resp = abi.CreateSRQResp{SRQHandle: srq.commit(made.Handle, k.verbs.DestroySRQ), MaxWR: req.MaxWR, MaxSGE: req.MaxSGE, SRQN: made.Num}
	return nil
}

func modifySRQ(c *Command, req *abi.ModifySRQ, _ *none) error {
	attr := driver.SRQAttr{Depth: int(req.MaxWR), Limit: int(req.SRQLimit)}
	return c.Context.kernel.verbs.ModifySRQ(c.Object.Backend, attr, driver.SRQAttrMask(req.AttrMask))
}

func querySRQ(c *Command, _ *abi.QuerySRQ, resp *abi.QuerySRQResp) error {
	attr, err := c.Context.kernel.verbs.QuerySRQ(c.Object.Backend)
	*resp = abi.QuerySRQResp{MaxWR: uint32(attr.Depth), MaxSGE: uint32(attr.MaxSGE), SRQLimit: uint32(attr.Limit)}
	return err
}

func destroySRQ(c *Command, _ *abi.DestroySRQ, resp *abi.DestroySRQResp) error {
	if err := c.Object.destroy(); err != nil {
		return err
	}
	resp.EventsReported = c.Context.async.withdraw(c.Object)
	return nil
}
