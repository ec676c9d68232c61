package uverbs

import (
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/kernel/sysfs"
	"github.com/verbena/verbena/internal/kernel/ucma"
	"github.com/verbena/verbena/internal/kernel/umad"
)

// extensions lists the interfaces that every kernel device offers beside those
// of its driver. Each is called once when a device is opened, and returns false
// if the device has no such interface. dev has the name, the GUID, the sysfs
// path and the index; removed is closed when the device goes away.
var extensions = []func(dev sysfs.Device, removed <-chan struct{}) (iface.Offer, bool){
	// One a line.
	ucma.Offer,
	func(dev sysfs.Device, _ <-chan struct{}) (iface.Offer, bool) { return umad.Offer(dev) }, // its files learn of removal themselves
}
