package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/verbena/verbena/plugin/internal/host"
	"github.com/verbena/verbena/registry"
)

var (
	// ErrNotPlugin means that a file is not a driver plugin.
	ErrNotPlugin = host.ErrNotPlugin
	// ErrVersion means that a plugin and this program have no version of the protocol
	// or of the ring layout in common. The error that wraps it names both versions.
	ErrVersion = host.ErrVersion
	// ErrChecksum means that a binary has none of the pinned checksums. It was
	// not run.
	ErrChecksum = errors.New("wrong SHA-256 checksum")
)

// Options change how plugins are loaded. The zero value is ready for use.
type Options struct {
	_ struct{}
	// Registry gets the devices. The default is registry.Default.
	Registry *registry.Registry
	// Name is the part of the devices' names before the colon. The default is
	// "plugin". Each Load into one registry needs a name of its own.
	Name string
	// SHA256 pins the binaries: if it is not empty, each must have one of these
	// checksums, every time that it is started. They are in hexadecimal, and may
	// be whole lines of sha256sum.
	SHA256 []string
	// Timeout is how long a plugin may take to start, and to answer a control
	// call. One that takes longer is killed, and the call fails with an error that
	// wraps context.DeadlineExceeded and iface.ErrRemoved. The default is 10 s.
	Timeout time.Duration
	// Logger gets what plugins log and print. The default is slog.Default().
	Logger *slog.Logger
}

const defaultTimeout = 10 * time.Second

// Host is a set of loaded plugins. It is safe for concurrent use.
type Host struct {
	binaries []*host.Binary
	close    func()
}

// Process describes a loaded plugin.
type Process struct {
	_      struct{}
	Path   string
	Driver string // the name that the driver gives itself
	PID    int    // 0 between a failure and the next use
}

// Load starts the plugins at paths, and adds their devices to a registry. A path
// is a binary, or a directory whose executable files named verbena-driver-* are
// all loaded. If one fails, none is loaded. The context bounds only the loading.
//
// The devices are named:
//
//	plugin:             the best one
//	plugin:mlx5_0       that device, through the plugin that ranks it highest
//	plugin:rxe:mtu=512  whatever the plugin with that driver opens for the rest
func Load(ctx context.Context, o Options, paths ...string) (*Host, error) {
	h, err := load(ctx, o, paths)
	if err != nil {
		return nil, fmt.Errorf("plugin: %w", err)
	}
	return h, nil
}

func load(ctx context.Context, o Options, paths []string) (_ *Host, err error) {
	if o.Timeout < 0 {
		return nil, fmt.Errorf("the timeout is %v, and cannot be negative", o.Timeout)
	}
	pins, err := parsePins(o.SHA256)
	if err != nil {
		return nil, err
	}
	if paths, err = binariesAt(paths); err != nil {
		return nil, err
	}
	h := new(Host)
	defer func() {
		if err != nil {
			h.stop()
		}
	}()
	var drivers union
	for _, path := range paths {
		b, err := host.Start(ctx, host.Config{
			Path: path, Verify: func() error { return pins.verify(path) },
			Timeout: cmp.Or(o.Timeout, defaultTimeout), Logger: cmp.Or(o.Logger, slog.Default()),
		})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		h.binaries = append(h.binaries, b)
		driver := b.Driver()
		if i := drivers.index(driver.Name); i >= 0 {
			return nil, fmt.Errorf("%s and %s both have the driver %q", paths[i], path, driver.Name)
		}
		drivers = append(drivers, driver)
	}
	into, name := cmp.Or(o.Registry, registry.Default), cmp.Or(o.Name, "plugin")
	if err := into.Register(drivers.as(name)); err != nil {
		return nil, fmt.Errorf("%w; load all plugins in one call, or set Options.Name", err)
	}
	h.close = sync.OnceFunc(func() {
		into.Unregister(name)
		h.stop()
	})
	return h, nil
}

// Processes describes the plugins, in the order loaded.
func (h *Host) Processes() []Process {
	processes := make([]Process, len(h.binaries))
	for i, b := range h.binaries {
		processes[i] = Process{Path: b.Path(), Driver: b.Driver().Name, PID: b.PID()}
	}
	return processes
}

// Close takes the devices out of the registry and ends the plugins, by force if
// they take more than a moment. Devices that are still open are removed. Close is
// idempotent.
func (h *Host) Close() error {
	h.close()
	return nil
}

func (h *Host) stop() {
	var all sync.WaitGroup
	for _, b := range h.binaries {
		all.Go(b.Close)
	}
	all.Wait()
}
