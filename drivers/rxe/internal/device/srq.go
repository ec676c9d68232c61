package device

import (
	"github.com/verbena/verbena/drivers/rxe/internal/roce"
	"github.com/verbena/verbena/verbs/driver"
)

func (d *Device) createSRQ(domain driver.Handle, config driver.SRQConfig) (driver.SRQ, error) {
	return d.newSRQ(domain.(*pd), config, nil, nil)
}

func (d *Device) newSRQ(p *pd, config driver.SRQConfig, domain *roce.Domain, cq *roce.CQ) (driver.SRQ, error) {
	return create(d, kindSRQ, func() (driver.SRQ, error) {
		s, err := d.engine.NewSRQ(&p.PD, config.Depth, config.MaxSGE, domain, cq)
		if err != nil {
			return driver.SRQ{}, err
		}
		s.Raise = p.owner.raiser(config.Cookie)
		return driver.SRQ{Handle: s, Depth: config.Depth, MaxSGE: s.Query().MaxSGE, PostRecv: func(wrs []driver.RecvWR) (int, error) {
			d.mu.Lock()
			defer d.mu.Unlock()
			if d.err != nil {
				return 0, d.err
			}
			return s.PostRecv(wrs)
		}}, nil
	})
}

func (d *Device) modifySRQ(srq driver.Handle, attr driver.SRQAttr, mask driver.SRQAttrMask) error {
	return d.do(func() error { return srq.(*roce.SRQ).Modify(attr, mask) })
}

func (d *Device) querySRQ(srq driver.Handle) (driver.SRQAttr, error) {
	return get(d, func() (driver.SRQAttr, error) { return srq.(*roce.SRQ).Query(), nil })
}

func (d *Device) destroySRQ(srq driver.Handle) error {
	return d.destroy(kindSRQ, func() error {
		d.engine.DestroySRQ(srq.(*roce.SRQ))
		return nil
	})
}
