// Package loopback is a whole verbs driver, as small as one can be, in a module of
// its own. Its device has RC queue pairs that reach only each other, and moves
// data by copying. It is the worked example of docs/writing-a-driver.md.
package loopback

import (
	"context"
	"fmt"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs/driver"
)

func init() {
	registry.Register(registry.Driver{Name: "loopback", Devices: devices, Open: open})
}

// With a negative rank, the device is opened only by name.
var info = registry.Info{Name: "loop0", Description: "RC within one process", Rank: -1}

func devices(context.Context) ([]registry.Info, error) { return []registry.Info{info}, nil }

func open(_ context.Context, spec string) (*registry.Device, error) {
	name, _, err := registry.ParseSpec(spec)
	if err != nil {
		return nil, err
	}
	if name != "" && name != info.Name {
		return nil, fmt.Errorf("%w: the only device is %s", registry.ErrNoDevice, info.Name)
	}
	d := newDevice()
	set := iface.NewSet(d.shutDown, driver.Def.Offer(iface.V(1, 0), d.table()))
	return registry.NewDevice(info, set, set), nil
}

func (d *device) table() *driver.Table {
	return &driver.Table{
		OpenContext: d.openContext, CloseContext: d.closeContext, NextEvent: d.nextEvent,
		QueryDevice: queryDevice, QueryPort: queryPort, QueryGIDs: queryGIDs, QueryPKey: queryPKey,
		AllocPD: d.allocPD, DeallocPD: d.deallocPD,
		RegisterMR: d.registerMR, DeregisterMR: d.deregisterMR,
		CreateCQ: d.createCQ, DestroyCQ: d.destroyCQ,
		CreateQP: d.createQP, ModifyQP: d.modifyQP, QueryQP: d.queryQP, DestroyQP: d.destroyQP,
	}
}
