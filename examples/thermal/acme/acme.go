// Package acme is a driver for the thermal interface, with simulated sensors.
// Importing it registers three devices, which stand for three generations:
//
//	acme:gen1  offers 1.0, and was built against that release
//	acme:gen2  offers 1.1
//	acme:gen3  offers 1.1 and 2.0
package acme

import (
	"context"
	"fmt"

	"example.com/thermal"
	"example.com/thermal/release10"
	"example.com/thermal/thermal2"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/registry"
)

func init() { registry.Register(Driver()) }

// Driver returns the driver, for a registry other than the default one.
func Driver() registry.Driver { return registry.Driver{Name: "acme", Devices: devices, Open: open} }

func describe(name string) registry.Info {
	// These devices cannot move data, so they must never be anyone's default.
	return registry.Info{Name: name, Description: "simulated thermal sensors", Rank: -1}
}

func devices(context.Context) ([]registry.Info, error) {
	return []registry.Info{describe("gen1"), describe("gen2"), describe("gen3")}, nil
}

func open(_ context.Context, spec string) (*registry.Device, error) {
	name, _, err := registry.ParseSpec(spec)
	if err != nil {
		return nil, err
	}
	b := newBoard()
	v10 := release10.Def.Offer(iface.V(1, 0), &release10.Table{Read: b.hottest})
	v11 := thermal.Def.Offer(iface.V(1, 1), &thermal.Table{Read: b.hottest, Peak: b.highest})
	v20 := thermal2.Def.Offer(iface.V(2, 0), &thermal2.Table{Sensors: b.names, Read: b.read})

	var set *iface.Set
	switch name {
	case "gen1":
		set = iface.NewSet(nil, v10)
	case "gen2":
		set = iface.NewSet(nil, v11)
	case "gen3", "":
		name, set = "gen3", iface.NewSet(nil, v11, v20)
	default:
		return nil, fmt.Errorf("%w: the devices are gen1, gen2 and gen3", registry.ErrNoDevice)
	}
	return registry.NewDevice(describe(name), set, set), nil
}
