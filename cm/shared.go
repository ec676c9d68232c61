package cm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/liveness"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

// shared is a device that is in use for connections. Every listener, route,
// request and connection on it holds it once.
type shared struct {
	hca *verbs.Context
	ref *iface.Ref[driver.Table]
	// iwarp says that the connection manager moves the QPs itself.
	iwarp bool
	// name is zero if the Context is the caller's, and so not ours to close.
	name  deviceName
	holds int // guarded by pool

	watcher watcher
	grace   liveness.Grace
}

type deviceName struct {
	registry *registry.Registry
	name     string
	// aside marks a dialer's device that is off UDP port 4791, and serves no listener.
	aside bool
}

// pool knows the devices that are in use. No driver is called under its lock, since
// opening or closing a device may wait for another process.
var pool = struct {
	sync.Mutex
	byName    map[deviceName]*shared
	byContext map[*verbs.Context]*shared
	// changing has the names that are being opened or closed. Each channel is closed
	// when that is over. An address may serve one device at a time, so a name is
	// opened only once its last device has closed.
	changing map[deviceName]chan struct{}
}{byName: map[deviceName]*shared{}, byContext: map[*verbs.Context]*shared{}, changing: map[deviceName]chan struct{}{}}

// holdContext holds the device of a Context.
func holdContext(hca *verbs.Context) (*shared, error) {
	pool.Lock()
	d := pool.byContext[hca].holdLocked()
	pool.Unlock()
	if d != nil {
		return d, nil
	}
	made, err := share(hca, deviceName{})
	if err != nil {
		return nil, err
	}
	pool.Lock()
	d = pool.byContext[hca].holdLocked()
	if d == nil {
		pool.byContext[hca] = made
	}
	pool.Unlock()
	if d == nil {
		return made, nil
	}
	made.ref.Release() // another call was faster
	return d, nil
}

func share(hca *verbs.Context, name deviceName) (*shared, error) {
	attr, err := hca.QueryDevice()
	if err != nil {
		return nil, err
	}
	ref, err := iface.Query(hca, driver.Def, iface.V(1, 0))
	if errors.Is(err, iface.ErrNoInterface) {
		err = fmt.Errorf("the device has no connection manager%s: %w", remedyFor(attr), err)
	}
	if err != nil {
		return nil, err
	}
	return &shared{hca: hca, ref: ref, iwarp: attr.Features&verbs.FeatureIWARP != 0, name: name, holds: 1}, nil
}

// remedyFor advises the module only to a device that it would help.
func remedyFor(attr verbs.DeviceAttr) string {
	if attr.Features&verbs.FeatureRC == 0 {
		return ", nor RC QPs to connect"
	}
	return " (a kernel device needs `modprobe rdma_ucm`)"
}

// holdName holds the candidate's device, and opens it unless it is open.
func holdName(ctx context.Context, c candidate) (*shared, error) {
	for {
		d, err := holdOrClaim(ctx, c)
		if err != nil {
			return nil, err
		}
		if d == nil {
			d, err = open(ctx, c)
			settle(c.name, d)
			return d, err
		}
		if _, err := d.hca.QueryDevice(); err == nil {
			return d, nil
		}
		// A device that was removed may be back under its name.
		pool.Lock()
		if pool.byName[d.name] == d {
			delete(pool.byName, d.name)
		}
		pool.Unlock()
		_ = d.release() // whatever it held has gone with it
	}
}

// holdOrClaim holds the candidate's device. If none is open it returns nil, and
// c.name is then the caller's to open and settle.
func holdOrClaim(ctx context.Context, c candidate) (*shared, error) {
	name := c.name
	for {
		pool.Lock()
		d := cmp.Or(pool.byName[name], pool.byName[c.asideName()]).holdLocked()
		settled := pool.changing[name]
		if d == nil && settled == nil {
			pool.changing[name] = make(chan struct{})
		}
		pool.Unlock()
		if d != nil || settled == nil {
			return d, nil
		}
		select {
		case <-settled:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// settle ends the opening or closing of a name. d is the device that was opened, if any.
func settle(name deviceName, d *shared) {
	pool.Lock()
	defer pool.Unlock()
	if d != nil {
		pool.byName[d.name] = d
		pool.byContext[d.hca] = d
	}
	close(pool.changing[name])
	delete(pool.changing, name)
}

func open(ctx context.Context, c candidate) (*shared, error) {
	name := c.name
	dev, err := name.registry.Open(ctx, cmp.Or(c.forDialer, name.name))
	if err != nil {
		return nil, err
	}
	defer dev.Close()
	hca, err := verbs.Open(dev)
	if errors.Is(err, iface.ErrNoInterface) {
		return nil, fmt.Errorf("%w: %s has no verbs", ErrNoRoute, name.name)
	}
	if err != nil {
		return nil, err
	}
	if c.forDialer != "" && !onStandardPort(hca) {
		name = c.asideName()
	}
	d, err := share(hca, name)
	if err != nil {
		err = &unfitError{err, hasAddress(hca, c.local)}
		return nil, errors.Join(fmt.Errorf("%s: %w", name.name, err), hca.Close())
	}
	return d, nil
}

func onStandardPort(hca *verbs.Context) bool {
	port, err := hca.QueryPort(1)
	return err == nil && port.UDPPort == 0
}

func isOpen(name deviceName) bool {
	pool.Lock()
	defer pool.Unlock()
	return pool.byName[name] != nil
}

// hold is for one who holds the device already.
func (d *shared) hold() *shared {
	pool.Lock()
	defer pool.Unlock()
	return d.holdLocked()
}

// holdLocked is for one who has just looked for d in the pool, so it may be nil.
func (d *shared) holdLocked() *shared {
	if d != nil {
		d.holds++
	}
	return d
}

func (d *shared) release() error {
	pool.Lock()
	d.holds--
	if d.holds > 0 {
		pool.Unlock()
		return nil
	}
	delete(pool.byContext, d.hca)
	if pool.byName[d.name] == d {
		delete(pool.byName, d.name)
		if !d.name.aside { // the next such device takes another port
			pool.changing[d.name] = make(chan struct{})
			defer settle(d.name, nil)
		}
	}
	pool.Unlock()

	d.ref.Release()
	if d.name.registry == nil {
		return nil
	}
	return d.hca.Close()
}
