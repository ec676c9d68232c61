package registry

import (
	"context"
	"io"
	"net/netip"

	"github.com/google/uuid"

	"github.com/verbena/verbena/iface"
)

// Driver is what a driver registers. Its functions are called concurrently.
type Driver struct {
	_ struct{}
	// Name is the part of a device name before the colon.
	Name string
	// Devices lists the devices that the driver can serve now. It is called
	// often, and must not open them.
	Devices func(ctx context.Context) ([]Info, error)
	// Open opens a device. The spec is the part of the name after the colon: the
	// Name of one of Devices, or empty for the driver's own choice, and then any
	// options ([ParseSpec] reads the usual form). A device that does not exist
	// is an error that wraps ErrNoDevice. The context bounds only the opening.
	Open func(ctx context.Context, spec string) (*Device, error)
	// ForAddress is optional, and for a driver that makes up devices on demand.
	// It returns the spec of one that has local, an address of this host or a
	// wildcard. remote is whom it is to reach, or the zero value if it is to be
	// reached. Callers share a device between all uses that get the same spec.
	// They also share one between those who reach out from local and those who are
	// reached there, unless it was opened for the former and its port has a UDPPort.
	ForAddress func(local, remote netip.Addr) (spec string, ok bool)
}

// Info describes a device without opening it.
type Info struct {
	_    struct{}
	Name string `json:"name"`
	// Driver is the name of the driver. The registry fills it in.
	Driver      string `json:"driver"`
	Description string `json:"description,omitempty"`
	// Hardware is set for a device that the system was given, such as all that
	// the kernel lists, and clear for one that the driver makes up on demand.
	Hardware bool `json:"hardware"`
	// Rank orders devices of the same kind, and drivers of the same device; the
	// highest wins. A device with a negative rank is opened only by name.
	Rank int `json:"rank"`
}

// FullName returns the name that opens this device through this driver.
func (i Info) FullName() string { return i.Driver + ":" + i.Name }

// Device is an open device. Closing it while interfaces are in use is fine: it
// stays usable until the last of them is released.
type Device struct {
	info     Info
	provider iface.Provider
	closer   io.Closer
}

// NewDevice is for drivers. The provider and the closer are usually one
// [iface.Set]. The closer must be idempotent.
func NewDevice(info Info, provider iface.Provider, closer io.Closer) *Device {
	return &Device{info, provider, closer}
}

// Info describes the device.
func (d *Device) Info() Info { return d.info }

// String returns the full name of the device.
func (d *Device) String() string { return d.info.FullName() }

// QueryInterface implements [iface.Provider].
func (d *Device) QueryInterface(guid uuid.UUID, want iface.Version) (iface.Interface, error) {
	return d.provider.QueryInterface(guid, want)
}

// Interfaces implements [iface.Provider].
func (d *Device) Interfaces() []iface.Header { return d.provider.Interfaces() }

// Extend returns the device with more interfaces, as [iface.Extend] gives them.
// Closing either closes both.
func (d *Device) Extend(offers ...iface.Offer) *Device {
	return NewDevice(d.info, iface.Extend(d.provider, offers...), d.closer)
}

// Close gives up the device. It is idempotent.
func (d *Device) Close() error { return d.closer.Close() }
