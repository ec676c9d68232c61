package umad

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/kernel/sysfs"
	"github.com/verbena/verbena/internal/kernel/umad"
	"github.com/verbena/verbena/registry"
)

func init() { registry.Register(registry.Driver{Name: "umad", Devices: devices, Open: open}) }

func info(dev sysfs.Device) registry.Info {
	return registry.Info{Name: dev.Name, Description: "management datagrams through the kernel", Hardware: true, Rank: -1}
}

func devices(context.Context) ([]registry.Info, error) {
	all, err := sysfs.Devices(sysfs.Root())
	var infos []registry.Info
	for _, dev := range all {
		if _, ok := umad.Offer(dev); ok {
			infos = append(infos, info(dev))
		}
	}
	return infos, err
}

func open(_ context.Context, spec string) (*registry.Device, error) {
	name, _, err := registry.ParseSpec(spec)
	if err != nil {
		return nil, err
	}
	all, err := sysfs.Devices(sysfs.Root())
	if err != nil {
		return nil, err
	}
	if name != "" {
		all = slices.DeleteFunc(all, func(dev sysfs.Device) bool { return dev.Name != name })
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("%w: the kernel has no such RDMA device", registry.ErrNoDevice)
	}
	slices.SortStableFunc(all, func(a, b sysfs.Device) int { return merit(b) - merit(a) })
	for _, dev := range all {
		if offer, ok := umad.Offer(dev); ok {
			set := iface.NewSet(nil, offer)
			return registry.NewDevice(info(dev), set, set), nil
		}
	}
	return nil, fmt.Errorf("%w: %s has no umad file; run 'modprobe ib_umad'", registry.ErrNoDevice, all[0].Name)
}

// merit says how likely a device is the one on the fabric: InfiniBand counts
// most, then the state of the port, and then that it is no virtual function.
func merit(dev sysfs.Device) int {
	best := 0
	for _, port := range dev.Ports() {
		score := 0
		switch state := dev.PortAttr(port, "state"); {
		case strings.HasSuffix(state, "ACTIVE"):
			score = 4
		case strings.HasSuffix(state, "INIT"), strings.HasSuffix(state, "ARMED"):
			score = 2
		}
		if dev.PortAttr(port, "link_layer") == "InfiniBand" {
			score += 6
		}
		if umad.ReachesSubnetManagement(dev, port) {
			score++
		}
		best = max(best, score)
	}
	return best
}
