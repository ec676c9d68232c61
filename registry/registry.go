package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// Registry is a set of drivers. The zero value is empty and ready for use, and
// its methods are safe for concurrent use.
type Registry struct {
	mu      sync.Mutex
	drivers []Driver
}

// Default is the registry that imported drivers join, and that the functions
// of this package use.
var Default = new(Registry)

// Register adds a driver to [Default]. It is meant for init functions, and
// panics where [Registry.Register] fails.
func Register(d Driver) {
	if err := Default.Register(d); err != nil {
		panic(err)
	}
}

// Devices lists the devices of [Default].
func Devices(ctx context.Context) ([]Info, error) { return Default.Devices(ctx) }

// Register adds a driver. Its name must be new.
func (r *Registry) Register(d Driver) error {
	switch {
	case d.Name == "" || d.Name == nameHardware || strings.ContainsAny(d.Name, ":,= \t\n"):
		return fmt.Errorf("registry: %q cannot be the name of a driver", d.Name)
	case d.Devices == nil || d.Open == nil:
		return fmt.Errorf("registry: driver %q needs both Devices and Open", d.Name)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.ContainsFunc(r.drivers, named(d.Name)) {
		return fmt.Errorf("registry: driver %q is registered already", d.Name)
	}
	r.drivers = append(r.drivers, d)
	return nil
}

// Unregister removes the driver of that name, if there is one. Its open
// devices stay open.
func (r *Registry) Unregister(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.drivers = slices.DeleteFunc(r.drivers, named(name))
}

// Drivers returns the registered drivers, sorted by name.
func (r *Registry) Drivers() []Driver {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedFunc(slices.Values(r.drivers), func(a, b Driver) int { return cmp.Compare(a.Name, b.Name) })
}

func named(name string) func(Driver) bool {
	return func(d Driver) bool { return d.Name == name }
}

// Devices lists the devices of all drivers, best first. A device that two
// drivers serve is listed twice. When a driver fails, the devices of the others
// are returned together with the error.
func (r *Registry) Devices(ctx context.Context) ([]Info, error) {
	var all []Info
	var errs []error
	for _, d := range r.Drivers() {
		infos, err := d.Devices(ctx)
		if err != nil {
			errs = append(errs, fmt.Errorf("registry: list the devices of %s: %w", d.Name, err))
		}
		for _, info := range infos {
			info.Driver = d.Name
			all = append(all, info)
		}
	}
	slices.SortStableFunc(all, func(a, b Info) int {
		return cmp.Or(cmp.Compare(class(a), class(b)), cmp.Compare(b.Rank, a.Rank), cmp.Compare(a.Name, b.Name))
	})
	return all, errors.Join(errs...)
}

// The classes of devices, in order of preference.
const (
	classHardware = iota
	classSoftware
	classByNameOnly
)

func class(i Info) int {
	switch {
	case i.Rank < 0:
		return classByNameOnly
	case i.Hardware:
		return classHardware
	}
	return classSoftware
}
