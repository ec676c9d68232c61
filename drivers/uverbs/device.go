package uverbs

import "github.com/verbena/verbena/internal/kernel/sysfs"

// Device is what the kernel says of a device without its being opened.
type Device struct {
	_    [0]func() // no ==, so that any field can be added
	Name string    // "mlx5_0"
	// ABIVersion is that of the commands of the device's kernel driver.
	ABIVersion int
	// PCIVendor and PCIDevice identify its PCI function. They are 0 if it has none.
	PCIVendor, PCIDevice uint32

	sysfs sysfs.Device
}

func newDevice(dev sysfs.Device) Device {
	vendor, device := dev.PCI()
	return Device{Name: dev.Name, ABIVersion: dev.ABIVersion, PCIVendor: vendor, PCIDevice: device, sysfs: dev}
}

// Attr returns the text of a file in the device's directory of sysfs, such as
// "fw_ver" or "ports/1/state", or "" if it cannot be read.
func (d Device) Attr(name string) string { return d.sysfs.Attr(name) }
