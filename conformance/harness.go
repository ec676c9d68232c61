package conformance

import (
	"context"
	"errors"

	"github.com/verbena/verbena/conformance/internal/suite"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/faults"
	"github.com/verbena/verbena/registry"
)

// Harness tells the suite how to reach a device. Only Open is required.
type Harness struct {
	_ struct{}

	// Open opens the device under test, and the suite closes it. The cases that
	// close a device call Open again for one of their own. They are skipped if
	// it cannot be opened twice.
	Open    func(ctx context.Context) (*registry.Device, error)
	Address Address

	// Remove makes a device that Open returned go away by surprise, and leaves
	// the others that Open returned alone. Without it the cases about removal
	// are skipped, except on the userspace device, which can remove itself.
	Remove func(device *registry.Device) error

	// OpenPeer opens a second device of this host, which the first can reach.
	OpenPeer    func(ctx context.Context) (*registry.Device, error)
	PeerAddress Address
}

// Address chooses the port and the GID that the cases use.
type Address struct {
	_ [0]func() // no ==, so that any field can be added
	// Port counts from 1. The default is the first active port.
	Port uint8
	// GIDIndex defaults to a routable RoCE v2 GID, IPv4 before IPv6.
	GIDIndex *int
}

func (a Address) internal() suite.Address { return suite.Address{Port: a.Port, GIDIndex: a.GIDIndex} }

// Named returns the harness of the device that [registry.Open] opens by that name.
func Named(name string) Harness {
	return Harness{Open: func(ctx context.Context) (*registry.Device, error) { return registry.Open(ctx, name) }}
}

func (h Harness) check() error {
	if h.Open == nil {
		return errors.New("the harness has no Open")
	}
	return nil
}

func (h Harness) spare(ctx context.Context) (suite.Spare, error) {
	device, err := h.Open(ctx)
	if err != nil {
		return suite.Spare{}, err
	}
	spare := suite.Spare{Device: device, Close: device.Close}
	if h.Remove != nil {
		spare.Remove = func() error { return h.Remove(device) }
	} else if ref, err := iface.Query(device, faults.Def, iface.V(1, 0)); err == nil {
		ref.Release() // holding it would keep the device from closing
		spare.Remove = func() error { ref.Table.Remove(); return nil }
	}
	return spare, nil
}
