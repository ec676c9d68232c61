package uverbs

import (
	"context"
	"errors"
	"fmt"

	core "github.com/verbena/verbena/internal/kernel/uverbs"
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/verbs/driver"
)

// CQ is a completion queue, with a completion channel of its own.
type CQ struct {
	Object
	// Config is what Create asks for. The driver may change it before.
	Config driver.CQConfig
	// Depth is what was granted. Create and ResizeTo set it, and the driver may
	// change it afterwards.
	Depth int

	// The driver sets Poll, and may set the others.
	Poll func(wcs []driver.WC) (int, error)
	// Arm is by default the kernel's command.
	Arm func(solicitedOnly bool) error
	// Notified is called for each notification that is consumed. It may run
	// beside Poll and Arm.
	Notified func()
	// Resize calls ResizeTo, and moves to the new ring.
	Resize func(depth int) error

	channel   *core.EventFile
	channelFD uint32
	event     abi.CompEventDesc
}

// Create makes the kernel's CQ.
func (cq *CQ) Create(u UData) error {
	cmd := abi.CreateCQ{UserHandle: cq.Config.Cookie, CQE: u32(cq.Config.Depth), CompVector: u32(cq.Config.Vector), CompChannel: int32(cq.channelFD)}
	var resp abi.CreateCQResp
	if err := cq.Context.command(abi.CmdCreateCQ, Bytes(&cmd), Bytes(&resp), u); err != nil {
		return err
	}
	cq.Depth = int(resp.CQE)
	cq.created(resp.CQHandle, abi.CmdDestroyCQ, Bytes(&abi.DestroyCQ{CQHandle: resp.CQHandle}), Bytes(&abi.DestroyCQResp{}))
	return nil
}

// ResizeTo has the kernel resize the CQ.
func (cq *CQ) ResizeTo(depth int, u UData) error {
	var resp abi.ResizeCQResp
	if err := cq.Context.command(abi.CmdResizeCQ, Bytes(&abi.ResizeCQ{CQHandle: cq.Handle, CQE: u32(depth)}), Bytes(&resp), u); err != nil {
		return err
	}
	cq.Depth = int(resp.CQE)
	return nil
}

func (c *Context) createCQ(config driver.CQConfig) (driver.CQ, error) {
	if err := c.limits.CheckCQ(config); err != nil {
		return driver.CQ{}, err
	}
	var resp abi.CreateCompChannelResp
	if err := c.command(abi.CmdCreateCompChannel, Bytes(&abi.CreateCompChannel{}), Bytes(&resp), UData{}); err != nil {
		return driver.CQ{}, fmt.Errorf("open the CQ's descriptor: %w", err)
	}
	channel, err := c.adopt(resp.FD)
	if err != nil {
		return driver.CQ{}, err
	}
	cq := &CQ{Object: Object{Context: c}, Config: config, channel: channel, channelFD: uint32(channel.FD())}
	if err := createWith(c.hooks.CreateCQ, cq); err != nil {
		defer c.drop(channel)
		return driver.CQ{}, cq.abandon(err)
	}
	if cq.Arm == nil {
		cq.Arm = cq.armByCommand()
	}
	return driver.CQ{Handle: cq, Depth: cq.Depth, Poll: cq.Poll, Arm: cq.Arm, Wait: cq.wait}, nil
}

func (cq *CQ) armByCommand() func(bool) error {
	command := func(solicitedOnly uint32) *Call {
		return cq.Context.newCommand(abi.CmdReqNotifyCQ, Bytes(&abi.ReqNotifyCQ{CQHandle: cq.Handle, SolicitedOnly: solicitedOnly}), nil, UData{})
	}
	next, solicited := command(0), command(1)
	return func(solicitedOnly bool) error {
		if solicitedOnly {
			return solicited.Run()
		}
		return next.Run()
	}
}

// Notify raises a notification, for a completion that the driver has made itself.
func (cq *CQ) Notify() { cq.channel.Wake() }

func (cq *CQ) wait(ctx context.Context) error {
	err := cq.channel.Read(ctx, Bytes(&cq.event))
	if err == nil && cq.Notified != nil {
		cq.Notified()
	}
	return err
}

func (cq *CQ) resize(depth int) (int, error) {
	if cq.Resize == nil {
		return 0, fmt.Errorf("the driver cannot resize a CQ: %w", errors.ErrUnsupported)
	}
	if err := cq.Context.limits.CheckCQ(driver.CQConfig{Depth: depth}); err != nil {
		return 0, err
	}
	if err := cq.Resize(depth); err != nil {
		return 0, err
	}
	return cq.Depth, nil
}

func (cq *CQ) destroy() error {
	if err := cq.Object.destroy(); err != nil {
		return err
	}
	cq.Context.drop(cq.channel)
	return nil
}
