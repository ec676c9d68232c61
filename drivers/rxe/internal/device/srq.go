package device

import (
	"github.com/verbena/verbena/drivers/rxe/internal/queue"
	"github.com/verbena/verbena/verbs/driver"
)

func (d *Device) createSRQ(domain driver.Handle, config driver.SRQConfig) (driver.SRQ, error) {
	return create(d, kindSRQ, func() (driver.SRQ, error) { return d.newSRQ(domain.(*pd), config, nil, nil) })
}

func (d *Device) newSRQ(p *pd, config driver.SRQConfig, domain *queue.Domain, cq *queue.CQPart) (driver.SRQ, error) {
	s, err := d.shared.NewSRQ(queue.SRQConfig{
		PD: &p.PD, Depth: config.Depth, MaxSGE: config.MaxSGE, Domain: domain, CQ: cq, Raise: p.owner.raiser(config.Cookie),
	})
	if err != nil {
		return driver.SRQ{}, err
	}
	post := func(wrs []driver.RecvWR) (int, error) {
		if err := d.Err(); err != nil {
			return 0, err
		}
		return s.PostRecv(wrs)
	}
	return driver.SRQ{Handle: s, Depth: config.Depth, MaxSGE: s.Query().MaxSGE, PostRecv: post}, nil
}

func (d *Device) modifySRQ(srq driver.Handle, attr driver.SRQAttr, mask driver.SRQAttrMask) error {
	if err := d.Err(); err != nil {
		return err
	}
	return srq.(*queue.SRQ).Modify(attr, mask)
}

func (d *Device) querySRQ(srq driver.Handle) (driver.SRQAttr, error) {
	return get(d, func() (driver.SRQAttr, error) { return srq.(*queue.SRQ).Query(), nil })
}

func (d *Device) destroySRQ(srq driver.Handle) error {
	return d.destroy(kindSRQ, func() error {
		d.shared.DestroySRQ(srq.(*queue.SRQ))
		d.passThroughLanes()
		return nil
	})
}
