package registry

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

var (
	// ErrNoDevice means that no driver or device has the name.
	ErrNoDevice = errors.New("no such device")
	// ErrBadName means that a name or one of its options is malformed.
	ErrBadName = errors.New("bad device name")
)

const (
	nameHardware = "hardware"
	envDevice    = "VERBENA_DEVICE"
	maxNameLen   = 8192
)

// Open opens a device of [Default].
func Open(ctx context.Context, name string) (*Device, error) { return Default.Open(ctx, name) }

// Open opens a device. The package comment gives the forms of a name, which
// may be 8,192 bytes long. The context bounds only the opening.
func (r *Registry) Open(ctx context.Context, name string) (*Device, error) {
	source := ""
	if name = strings.TrimSpace(name); name == "" {
		if name = strings.TrimSpace(os.Getenv(envDevice)); name != "" {
			source = " (from $" + envDevice + ")"
		}
	}
	if len(name) > maxNameLen {
		return nil, fmt.Errorf("registry: %w%s: %d bytes, and the limit is %d", ErrBadName, source, len(name), maxNameLen)
	}
	d, spec, err := r.resolve(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("registry: open %q%s: %w", name, source, err)
	}
	dev, err := d.Open(ctx, spec)
	if err == nil && dev == nil {
		err = errors.New("the driver returned neither a device nor an error")
	}
	if err != nil {
		return nil, fmt.Errorf("registry: open %q%s: %w", d.Name+":"+spec, source, err)
	}
	info := dev.info
	info.Driver = d.Name
	return NewDevice(info, dev.provider, dev.closer), nil
}

// resolve returns the driver for a name, and the spec to give it.
func (r *Registry) resolve(ctx context.Context, name string) (Driver, string, error) {
	if err := ctx.Err(); err != nil {
		return Driver{}, "", err
	}
	drivers := r.Drivers()
	if len(drivers) == 0 {
		return Driver{}, "", fmt.Errorf("%w: no driver is registered; import one, such as drivers/rxe", ErrNoDevice)
	}
	driverName, spec, explicit := strings.Cut(name, ":")
	if !explicit && !slices.ContainsFunc(drivers, named(name)) {
		info, err := r.choose(ctx, name)
		if err != nil {
			return Driver{}, "", err
		}
		driverName, spec = info.Driver, info.Name
	}
	i := slices.IndexFunc(drivers, named(driverName))
	if i < 0 {
		names := make([]string, len(drivers))
		for i, d := range drivers {
			names[i] = d.Name
		}
		return Driver{}, "", fmt.Errorf("%w: there is no driver %q; the drivers are %s", ErrNoDevice, driverName, strings.Join(names, ", "))
	}
	return drivers[i], spec, nil
}

// choose returns the best device for a name that has no driver in it.
func (r *Registry) choose(ctx context.Context, name string) (Info, error) {
	infos, listErr := r.Devices(ctx)
	i := slices.IndexFunc(infos, func(info Info) bool {
		switch name {
		case "":
			// A driver that could not list its devices may be hiding hardware.
			return class(info) == classHardware || class(info) == classSoftware && listErr == nil
		case nameHardware:
			return class(info) == classHardware
		}
		return info.Name == name
	})
	switch {
	case i >= 0:
		return infos[i], nil
	case listErr != nil:
		return Info{}, listErr
	case len(infos) == 0:
		return Info{}, fmt.Errorf("%w: no driver has a device", ErrNoDevice)
	}
	names := make([]string, len(infos))
	for i, info := range infos {
		names[i] = info.FullName()
	}
	return Info{}, fmt.Errorf("%w: the devices are %s", ErrNoDevice, strings.Join(names, ", "))
}
