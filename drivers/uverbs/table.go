package uverbs

import (
	"context"

	"github.com/verbena/verbena/iface"
	core "github.com/verbena/verbena/internal/kernel/uverbs"
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/verbs/driver"
)

func destroy(h driver.Handle) error { return h.(interface{ destroy() error }).destroy() }

// table returns the verbs table of a device that is like the probe.
func (d *Driver) table(dev *core.Device, probe *Context) *driver.Table {
	t := &driver.Table{
		OpenContext: func() (driver.Handle, error) {
			c, err := d.openContext(dev)
			if err != nil {
				return nil, err
			}
			return c, nil
		},
		CloseContext: func(h driver.Handle) error { return h.(*Context).close() },
		QueryDevice: func(h driver.Handle) (driver.DeviceAttr, error) {
			if dev.Gone() {
				return driver.DeviceAttr{}, iface.ErrRemoved
			}
			return h.(*Context).limits.Attr, nil
		},
		QueryPort: func(h driver.Handle, port uint8) (driver.PortAttr, error) { return h.(*Context).queryPort(port) },
		QueryGIDs: func(h driver.Handle, port uint8) ([]driver.GIDEntry, error) { return h.(*Context).QueryGIDs(port) },
		QueryPKey: func(h driver.Handle, port uint8, i int) (uint16, error) {
			return dev.QueryPKey(&h.(*Context).limits, port, i)
		},
		QueryCounters: func(h driver.Handle, port uint8) (driver.Counters, error) {
			return dev.QueryCounters(&h.(*Context).limits, port)
		},
		NextEvent: func(ctx context.Context, h driver.Handle) (driver.Event, error) { return h.(*Context).nextEvent(ctx) },

		AllocPD:      func(h driver.Handle) (driver.Handle, error) { return h.(*Context).allocPD() },
		DeallocPD:    destroy,
		RegisterMR:   func(h driver.Handle, config driver.MRConfig) (driver.MR, error) { return h.(*PD).registerMR(config) },
		DeregisterMR: func(h driver.Handle) error { return core.DeregisterError(destroy(h)) },
		ReregisterMR: func(h driver.Handle, change driver.MRChange) (driver.MR, error) { return h.(*MR).reregister(change) },
		AllocMW:      func(h driver.Handle, kind driver.MWType) (driver.MW, error) { return h.(*PD).allocMW(kind) },
		DeallocMW:    destroy,

		CreateCQ:  func(h driver.Handle, config driver.CQConfig) (driver.CQ, error) { return h.(*Context).createCQ(config) },
		ResizeCQ:  func(h driver.Handle, depth int) (int, error) { return h.(*CQ).resize(depth) },
		DestroyCQ: destroy,

		CreateSRQ: func(h driver.Handle, config driver.SRQConfig) (driver.SRQ, error) {
			srq, _, err := h.(*PD).createSRQ(config, nil, nil)
			return srq, err
		},
		ModifySRQ: func(h driver.Handle, attr driver.SRQAttr, mask driver.SRQAttrMask) error {
			return h.(*SRQ).modify(attr, mask)
		},
		QuerySRQ:   func(h driver.Handle) (driver.SRQAttr, error) { return h.(*SRQ).query() },
		DestroySRQ: destroy,

		CreateQP: func(h driver.Handle, config driver.QPConfig) (driver.QP, error) {
			pd := h.(*PD)
			return pd.Context.createQP(&QP{PD: pd}, config, false, pd.Context.hooks.CreateQP)
		},
		ModifyQP: func(h driver.Handle, attr driver.QPAttr, mask driver.AttrMask) error {
			return h.(*QP).modify(&attr, mask)
		},
		QueryQP:   func(h driver.Handle) (driver.QPAttr, error) { return h.(*QP).Query() },
		DestroyQP: destroy,

		CreateAH:  func(h driver.Handle, attr driver.AHAttr) (driver.Handle, error) { return h.(*PD).createAH(attr) },
		DestroyAH: destroy,
		AttachMulticast: func(h driver.Handle, group driver.GID, lid uint16) error {
			return h.(*QP).multicast(abi.CmdAttachMcast, group, lid)
		},
		DetachMulticast: func(h driver.Handle, group driver.GID, lid uint16) error {
			return core.UnlessRemoved(h.(*QP).multicast(abi.CmdDetachMcast, group, lid))
		},
	}
	core.Trim(t, &probe.limits.Attr)
	if d.Adapt != nil {
		d.Adapt(t, probe.Device)
	}
	return t
}
