package uverbs

import (
	"fmt"

	"github.com/verbena/verbena/internal/kernel/sysfs"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs/driver"
)

// The ranks of devices through libibverbs. They lie between those of the native
// drivers, which are in drivers/uverbs.
const (
	RankLibibverbs  = 40
	RankSoftViaLibs = 10
)

// Rank returns the rank of a device whose driver has that rank. One with no active
// port comes after all that have one, and still before the userspace device.
func Rank(dev sysfs.Device, rank int) int {
	if rank > 0 && dev.IsDown() {
		return min(rank/10, RankSoftViaLibs-1)
	}
	return rank
}

// Choose returns the device that a registry spec names. If it names none, that is
// the first with an active port, or else the first.
func Choose(devices []sysfs.Device, spec string) (sysfs.Device, error) {
	name, _, err := registry.ParseSpec(spec)
	if err != nil {
		return sysfs.Device{}, err
	}
	for _, dev := range devices {
		if dev.Name == name || name == "" && !dev.IsDown() {
			return dev, nil
		}
	}
	switch {
	case name != "":
		return sysfs.Device{}, fmt.Errorf("%w: the kernel has no %q for this driver; see `verbena doctor`", registry.ErrNoDevice, name)
	case len(devices) == 0:
		return sysfs.Device{}, fmt.Errorf("%w: the kernel has none for this driver; see `verbena doctor`", registry.ErrNoDevice)
	}
	return devices[0], nil
}

// Trim takes out of a full table the optional calls that the device lacks.
func Trim(t *driver.Table, attr *driver.DeviceAttr) {
	if attr.MaxMW == 0 {
		t.AllocMW, t.DeallocMW = nil, nil
	}
	if attr.Features&driver.FeatureResizeCQ == 0 {
		t.ResizeCQ = nil
	}
	if attr.Features&driver.FeatureReregister == 0 {
		t.ReregisterMR = nil
	}
	if attr.MaxSRQ == 0 {
		t.CreateSRQ = nil
		t.ModifySRQ = nil
		t.QuerySRQ = nil
		t.DestroySRQ = nil
	}
	if attr.MaxMulticastGroups == 0 {
		t.AttachMulticast, t.DetachMulticast = nil, nil
	}
}
