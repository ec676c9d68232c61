package cm

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

// Device keeps a device open that was chosen by address. Without one, the
// device closes with its last listener or connection, and so does all that was
// created from it.
type Device struct {
	shared *shared
	close  func() error
}

// OpenDevice returns the device that has the host of address ("host:port"), or
// else leads to it. Listen and Dial choose the same one, so regions and queues
// of its Context can serve many connections, one after another or at once.
func OpenDevice(ctx context.Context, address string, options ...Option) (*Device, error) {
	s, err := defaults().with(options)
	if err != nil {
		return nil, failed("OpenDevice", address, err)
	}
	addrs, err := lookUp(ctx, address, netip.IPv6Unspecified())
	if err != nil {
		return nil, failed("OpenDevice", address, err)
	}
	d, err := s.deviceFor(ctx, addrs[0].Addr())
	if err != nil {
		return nil, failed("OpenDevice", address, err)
	}
	return &Device{shared: d, close: sync.OnceValue(d.release)}, nil
}

// Context returns the device's verbs. It is shared: do not close it.
func (d *Device) Context() *verbs.Context { return d.shared.hca }

// String returns the full name of the device, or "" if WithDevice gave it.
func (d *Device) String() string { return d.shared.name.name }

// Close lets the device close once nothing else uses it. It is idempotent.
func (d *Device) Close() error { return d.close() }

func (s settings) deviceFor(ctx context.Context, addr netip.Addr) (*shared, error) {
	local, remote := addr, netip.Addr{}
	if !addr.IsUnspecified() {
		var err error
		if local, err = sourceFor(addr); err != nil {
			return nil, err
		}
	}
	if local != addr {
		remote = addr
	}
	candidates, err := s.candidates(ctx, local, remote)
	if err != nil {
		return nil, err
	}
	d, id, err := s.choose(ctx, candidates, func(table *driver.Table) (driver.ID, error) {
		if remote.IsValid() {
			return table.Resolve(ctx, driver.RouteConfig{Remote: netip.AddrPortFrom(remote, 1), Protocol: ProtocolTCP})
		}
		return table.Listen(driver.ListenConfig{Local: netip.AddrPortFrom(local, 0), Protocol: ProtocolTCP, Backlog: 1})
	})
	if err != nil {
		return nil, err
	}
	if err := d.ref.Table.Close(id.Handle); err != nil {
		return nil, errors.Join(err, d.release())
	}
	return d, nil
}

// candidates lists the devices to try, unless the caller has named one.
func (s settings) candidates(ctx context.Context, local, remote netip.Addr) ([]registry.Info, error) {
	if s.device != nil {
		return nil, nil
	}
	if local == remote {
		// What serves this process's listeners on the address serves its dialers too.
		infos, err := s.registry.Candidates(ctx, local, netip.Addr{})
		if err != nil || slices.ContainsFunc(infos, func(info registry.Info) bool { return !info.Hardware && isOpen(s.nameOf(info)) }) {
			return infos, err
		}
	}
	return s.registry.Candidates(ctx, local, remote)
}

func (s settings) nameOf(info registry.Info) deviceName {
	return deviceName{s.registry, info.FullName()}
}

// choose holds the first device on which create does not fail with ErrNoRoute,
// and returns the ID that it made there.
func (s settings) choose(ctx context.Context, candidates []registry.Info, create func(*driver.Table) (driver.ID, error)) (*shared, driver.ID, error) {
	try := func(d *shared) (*shared, driver.ID, error) {
		id, err := create(d.ref.Table)
		if err != nil {
			return nil, id, errors.Join(err, d.release())
		}
		return d, id, nil
	}
	if s.device != nil {
		d, err := holdContext(s.device)
		if err != nil {
			return nil, driver.ID{}, err
		}
		return try(d)
	}
	var broken []error
	missed := fmt.Errorf("%w: no driver has a device for it; import drivers/rxe for one in userspace", ErrNoRoute)
	for _, info := range s.openFirst(candidates) {
		if !info.Hardware && len(broken) > 0 {
			break // hardware that does not open is no reason to fall back
		}
		d, err := holdName(ctx, s.nameOf(info))
		if err != nil {
			if !errors.Is(err, ErrNoRoute) {
				broken = append(broken, err)
			}
			continue
		}
		d, id, err := try(d)
		if !errors.Is(err, ErrNoRoute) {
			return d, id, err
		}
		missed = fmt.Errorf("%s: %w", info.FullName(), err)
	}
	if len(broken) > 0 {
		return nil, driver.ID{}, errors.Join(broken...)
	}
	return nil, driver.ID{}, missed
}

// openFirst moves the hardware that is open to the front, since asking it costs
// least and it is the likeliest.
func (s settings) openFirst(candidates []registry.Info) []registry.Info {
	var open, rest []registry.Info
	for _, info := range candidates {
		if info.Hardware && isOpen(s.nameOf(info)) {
			open = append(open, info)
		} else {
			rest = append(rest, info)
		}
	}
	return append(open, rest...)
}
