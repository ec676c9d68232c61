package uverbs

import (
	"fmt"

	"github.com/verbena/verbena/internal/kernel/sysfs"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs/driver"
)

// The ranks of kernel devices. Any adapter comes before a device in software. For
// one device, a native driver that has run on the real thing comes before
// libibverbs, and one that has not comes after.
const (
	RankNative      = 50
	RankLibibverbs  = 40
	RankUnproven    = 30
	RankSoft        = 20
	RankSoftViaLibs = 10
)

// Choose returns the device that a registry spec names, or the first if it names none.
func Choose(devices []sysfs.Device, spec string) (sysfs.Device, error) {
	name, _, err := registry.ParseSpec(spec)
	if err != nil {
		return sysfs.Device{}, err
	}
	for _, dev := range devices {
		if name == "" || dev.Name == name {
			return dev, nil
		}
	}
	if name == "" {
		return sysfs.Device{}, fmt.Errorf("%w: the kernel has none for this driver; see `verbena doctor`", registry.ErrNoDevice)
	}
	return sysfs.Device{}, fmt.Errorf("%w: the kernel has no %q for this driver; see `verbena doctor`", registry.ErrNoDevice, name)
}

// Trim takes out of a full table the optional calls that the device lacks.
func Trim(t *driver.Table, attr *driver.DeviceAttr) {
	if attr.MaxMW == 0 {
		t.AllocMW, t.DeallocMW = nil, nil
	}
	if attr.Features&driver.FeatureResizeCQ == 0 {
		t.ResizeCQ = nil
	}
	if attr.MaxSRQ == 0 {
		t.CreateSRQ, t.ModifySRQ, t.QuerySRQ, t.DestroySRQ = nil, nil, nil, nil
	}
	if attr.MaxMulticastGroups == 0 {
		t.AttachMulticast, t.DetachMulticast = nil, nil
	}
}
