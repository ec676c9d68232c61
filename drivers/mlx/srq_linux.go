//go:build amd64 || arm64

package mlx

import (
	"github.com/verbena/verbena/drivers/mlx/internal/command"
	"github.com/verbena/verbena/drivers/mlx/internal/queue"
	"github.com/verbena/verbena/drivers/uverbs"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/verbs/driver"
)

func (c *context) createSRQ(srq *uverbs.SRQ) error {
	shape := queue.NewSharedShape(srq.Config.Depth, srq.Config.MaxSGE)
	mem, err := c.allocMemory(&srq.Object, shape.Bytes())
	if err != nil {
		return err
	}
	q := queue.NewShared(shape, mem.ring, mem.record)
	var request command.SRQ
	request.BufAddr, request.DBAddr = mem.addresses()
	if srq.XRCD != nil {
		if request.UIdx, err = c.addOwner(&srq.Object, &queue.Owner{Shared: q}, srq.CQ); err != nil {
			return err
		}
	}
	// The kernel works out the shape for itself, from these two.
	srq.Config.Depth, srq.Config.MaxSGE = shape.Depth, shape.SGE
	var resp command.SRQResp
	if err := srq.Create(uverbs.UData{In: uverbs.Bytes(&request), Out: uverbs.Bytes(&resp), Pinned: len(mem.ring)}); err != nil {
		return err
	}
	srq.Private, srq.Depth, srq.MaxSGE, srq.Num = q, shape.Depth, shape.SGE, resp.SRQN
	device := c.Context
	srq.PostRecv = func(wrs []driver.RecvWR) (int, error) {
		if device.Gone() {
			return 0, iface.ErrRemoved
		}
		return q.Post(wrs)
	}
	return nil
}
