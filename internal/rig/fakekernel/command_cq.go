//go:build linux && (amd64 || arm64)

package fakekernel

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/verbs/driver"
)

func createCompChannel(c *Command, _ *abi.CreateCompChannel, resp *abi.CreateCompChannelResp) error {
	ctx := c.Context
	ctx.channels = slices.DeleteFunc(ctx.channels, func(s *stream) bool {
		if s.unheard() {
			s.close()
		}
		return s.pipe < 0
	})
	channel, fd, err := newStream(ctx.caller)
	if err != nil {
		return err
	}
	ctx.channels = append(ctx.channels, channel)
	resp.FD = uint32(fd)
	return nil
}

func checkCreateCQ(c *Command, req *abi.ExCreateCQ) {
	ctx := c.Context
	c.require(!c.Extended || req.CompMask == 0)
	c.require(int(req.CompVector) < max(ctx.kernel.attr.CompletionVectors, 1))
	c.create(&Object{Kind: CQ, userHandle: req.UserHandle})
	if req.CompChannel >= 0 {
		id := ctx.caller.file(req.CompChannel)
		if i := slices.IndexFunc(ctx.channels, func(s *stream) bool { return s.id == id }); i >= 0 {
			c.Object.channel = ctx.channels[i]
		} else {
			c.refuse(unix.EBADF)
		}
	}
}

func createCQ(c *Command, req *abi.ExCreateCQ, resp *abi.ExCreateCQResp) (err error) {
	cq, k := c.Object, c.Context.kernel
	cq.cq, err = k.verbs.CreateCQ(c.Context.hca, driver.CQConfig{Depth: int(req.CQE), Vector: int(req.CompVector), Cookie: cq.cookie})
	if err != nil {
		return err
	}
	k.cqs = append(k.cqs, cq)
	resp.Base.CQE, resp.ResponseLength = req.CQE, responseLength[abi.ExCreateCQResp](c)
	resp.Base.CQHandle = cq.commit(cq.cq.Handle, func(h driver.Handle) error {
		if cq.stopWait != nil {
			cq.stopWait()
		}
		k.cqs = slices.DeleteFunc(k.cqs, func(other *Object) bool { return other == cq })
		return k.verbs.DestroyCQ(h)
	})
	return nil
}

func resizeCQ(c *Command, req *abi.ResizeCQ, resp *abi.ResizeCQResp) error {
	resp.CQE = req.CQE
	_, err := c.Context.kernel.verbs.ResizeCQ(c.Object.Backend, int(req.CQE))
	return err
}

func reqNotifyCQ(c *Command, req *abi.ReqNotifyCQ, _ *none) error {
	c.Object.Arm(req.SolicitedOnly != 0)
	return nil
}

func destroyCQ(c *Command, _ *abi.DestroyCQ, resp *abi.DestroyCQResp) error {
	if err := c.Object.destroy(); err != nil {
		return err
	}
	resp.CompEventsReported, resp.AsyncEventsReported = c.Object.channel.withdraw(c.Object), c.Context.async.withdraw(c.Object)
	return nil
}

// Arm asks a CQ for one event on its channel, after the next completion has been
// delivered; with solicitedOnly, the next that is solicited or failed. Only the
// backend knows which those are.
func (o *Object) Arm(solicitedOnly bool) {
	k := o.Context.kernel
	o.drain() // or the backend would notify of what it holds
	if err := o.cq.Arm(solicitedOnly); err != nil && !errors.Is(err, driver.ErrOverrun) {
		k.t.Errorf("fakekernel: arming a CQ: %v", err)
	}
	o.drain() // what came just before the arming may raise no event, so the program must find it
	if o.stopWait == nil {
		o.stopWait = background(func(life context.Context) error {
			err := o.cq.Wait(life)
			if err == nil {
				o.notified.Store(true)
				k.poke()
			}
			return err
		})
	}
}

// Notify puts an event on a CQ's channel now, if it has one.
func (o *Object) Notify() {
	if o.channel != nil {
		o.channel.send(abi.Bytes(&abi.CompEventDesc{CQHandle: o.userHandle}), o)
	}
}

// drain hands the CQ's completions to the model, and reports whether there were any.
func (o *Object) drain() (moved bool) {
	k := o.Context.kernel
	notify := o.notified.Swap(false) // first, so that its completion is among those below
	for n := len(k.wcs); n == len(k.wcs); {
		var err error
		n, err = o.cq.Poll(k.wcs[:])
		for i := range k.wcs[:n] {
			if wc := &k.wcs[i]; !o.overrun && k.config.Model.Complete != nil && !k.config.Model.Complete(o, k.qps[wc.QPN], wc) {
				o.overflow()
			}
			moved = true
		}
		if errors.Is(err, driver.ErrOverrun) && !o.overrun {
			o.overflow()
		}
	}
	if moved {
		k.active = time.Now()
	}
	if notify && k.config.Model.Notified != nil {
		k.config.Model.Notified(o)
	} else if notify {
		o.Notify()
	}
	return moved
}

// overflow fails the CQ, and the QPs that use it.
func (o *Object) overflow() {
	o.overrun = true
	o.Event(driver.EventCQError)
	verbs := o.Context.kernel.verbs
	for _, qp := range o.Context.Objects(QP) {
		if qp.SendCQ != o && qp.RecvCQ != o {
			continue
		}
		if attr, err := verbs.QueryQP(qp.Backend); err != nil || attr.State == driver.StateError {
			continue
		}
		if verbs.ModifyQP(qp.Backend, driver.QPAttr{State: driver.StateError}, driver.AttrState) == nil {
			qp.Event(driver.EventQPFatal)
		}
	}
}
