//go:build amd64 || arm64

package mlx

import (
	"github.com/verbena/verbena/drivers/mlx/internal/command"
	"github.com/verbena/verbena/drivers/mlx/internal/queue"
	"github.com/verbena/verbena/drivers/uverbs"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/verbs/driver"
	xrc "github.com/verbena/verbena/xrc/driver"
)

func (c *context) createQP(qp *uverbs.QP) error {
	if qp.Config.Type == xrc.TypeRecv {
		// It has no rings. Its completions carry the user index of their SRQ.
		return qp.Create(uverbs.UData{In: uverbs.Bytes(&command.QP{}), Out: uverbs.Bytes(&command.QPResp{})})
	}
	send, err := c.limits.SendShape(qp.Config.Type, qp.Config.Cap)
	if err != nil {
		return err
	}
	var recv queue.RecvShape
	if qp.SRQ == nil && qp.RecvCQ != nil {
		recv = queue.NewRecvShape(qp.Config.Cap.RecvDepth, qp.Config.Cap.RecvSGE)
	}
	granted := driver.QPCap{SendDepth: send.Depth, SendSGE: send.SGE, Inline: send.Inline, RecvDepth: recv.Depth, RecvSGE: recv.SGE}

	// One buffer holds the receive queue, and then the send queue.
	mem, err := c.allocMemory(&qp.Object, recv.Bytes()+send.Bytes())
	if err != nil {
		return err
	}
	register := c.registers.get()
	onRelease(&qp.Object, func() { c.registers.put(register) })
	owner := &queue.Owner{Send: queue.NewSend(queue.SendConfig{
		Shape: send, Type: qp.Config.Type, Ring: mem.ring[recv.Bytes():], Record: mem.record, Register: register.Register,
		Address: addressOf, Window: windowOf,
	})}
	if qp.SRQ != nil {
		owner.Shared = qp.SRQ.Private.(*queue.Shared)
	} else if recv.WQEs > 0 {
		owner.Recv = queue.NewRecv(recv, mem.ring[:recv.Bytes()], mem.record)
	}
	index, err := c.addOwner(&qp.Object, owner, qp.RecvCQ, qp.SendCQ)
	if err != nil {
		return err
	}

	request := command.QP{
		SQWQECount: uint32(send.Blocks), RQWQECount: uint32(recv.WQEs), RQWQEShift: uint32(recv.Shift),
		Flags: command.QPFlagUARPageIndex, BfregIndex: register.uar, UIdx: index,
	}
	request.BufAddr, request.DBAddr = mem.addresses()
	qp.Config.Cap = granted // the kernel tells by it whether there is a receive queue
	if err := qp.Create(uverbs.UData{In: uverbs.Bytes(&request), Out: uverbs.Bytes(&command.QPResp{}), Pinned: len(mem.ring)}); err != nil {
		return err
	}
	qp.Private, qp.Cap, owner.Send.Num = owner, granted, qp.Num
	serveQP(qp, owner, index)
	return nil
}

// serveQP gives a QP its hot path.
func serveQP(qp *uverbs.QP, owner *queue.Owner, index uint32) {
	device := qp.Context
	send, recv := owner.Send, owner.Recv
	qp.PostSend = func(wrs []driver.SendWR) (int, error) {
		if device.Gone() {
			return 0, iface.ErrRemoved
		}
		return send.Post(wrs)
	}
	if recv != nil {
		qp.PostRecv = func(wrs []driver.RecvWR) (int, error) {
			if device.Gone() {
				return 0, iface.ErrRemoved
			}
			return recv.Post(wrs)
		}
	}
	qp.Change = func(attr *driver.QPAttr, mask driver.AttrMask) error {
		err := qp.Modify(attr, mask, uverbs.UData{})
		if err != nil || mask&driver.AttrState == 0 || attr.State != driver.StateReset {
			return err
		}
		purge(index, qp.RecvCQ, qp.SendCQ)
		send.Reset()
		if recv != nil {
			recv.Reset()
		}
		return nil
	}
}
