package plugin

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/verbena/verbena/registry"
)

// union makes one driver of those of several plugins.
type union []registry.Driver

func (u union) as(name string) registry.Driver {
	return registry.Driver{Name: name, Devices: u.devices, Open: u.open, ForAddress: u.forAddress}
}

func (u union) index(name string) int {
	return slices.IndexFunc(u, func(d registry.Driver) bool { return d.Name == name })
}

// ranked lists the devices best first, each with the name of its own driver.
func (u union) ranked(ctx context.Context) ([]registry.Info, error) {
	var own registry.Registry
	for _, d := range u {
		if err := own.Register(d); err != nil {
			return nil, err
		}
	}
	return own.Devices(ctx)
}

// devices gives a name that several plugins have to the one that ranks it
// highest. The others put their driver before it.
func (u union) devices(ctx context.Context) ([]registry.Info, error) {
	infos, err := u.ranked(ctx)
	taken := map[string]bool{}
	for i, info := range infos {
		if taken[info.Name] {
			infos[i].Name = info.FullName()
		}
		taken[info.Name] = true
	}
	return infos, err
}

func (u union) open(ctx context.Context, spec string) (*registry.Device, error) {
	if name, rest, ok := strings.Cut(spec, ":"); ok && u.index(name) >= 0 {
		return u[u.index(name)].Open(ctx, rest)
	}
	if len(u) == 1 && strings.TrimSpace(spec) != "" {
		return u[0].Open(ctx, spec)
	}
	name, _, _ := strings.Cut(spec, ",")
	if name = strings.TrimSpace(name); strings.Contains(name, "=") {
		name = "" // an option
	}
	infos, err := u.ranked(ctx)
	i := slices.IndexFunc(infos, func(info registry.Info) bool {
		// A plugin that could not list its devices may be hiding hardware.
		return info.Name == name || name == "" && info.Rank >= 0 && (info.Hardware || err == nil)
	})
	switch {
	case i >= 0:
		return u[u.index(infos[i].Driver)].Open(ctx, cmp.Or(strings.TrimSpace(spec), infos[i].Name))
	case err != nil:
		return nil, err
	case len(u) == 1:
		return u[0].Open(ctx, "") // the driver's own choice, or its reason for having none
	}
	names := make([]string, len(infos))
	for i, info := range infos {
		names[i] = info.FullName()
	}
	return nil, fmt.Errorf("%w: the plugins have %s", registry.ErrNoDevice, cmp.Or(strings.Join(names, ", "), "none"))
}

func (u union) forAddress(local, remote netip.Addr) (string, bool) {
	for _, d := range u {
		if spec, ok := d.ForAddress(local, remote); ok {
			return d.Name + ":" + spec, true
		}
	}
	return "", false
}
