package cm

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

// shared is a device that is in use for connections. Every listener, route,
// request and connection on it holds it once.
type shared struct {
	hca *verbs.Context
	ref *iface.Ref[driver.Table]
	// name is zero if the Context is the caller's, and so not ours to close.
	name  deviceName
	holds int // guarded by pool
}

type deviceName struct {
	registry *registry.Registry
	name     string
}

// pool stays locked while a device opens or closes, so that an address which
// serves one device at a time is free before it is asked for again.
var pool = struct {
	sync.Mutex
	byName    map[deviceName]*shared
	byContext map[*verbs.Context]*shared
}{byName: map[deviceName]*shared{}, byContext: map[*verbs.Context]*shared{}}

// holdContext holds the device of a Context.
func holdContext(hca *verbs.Context) (*shared, error) {
	pool.Lock()
	defer pool.Unlock()
	if d := pool.byContext[hca]; d != nil {
		d.holds++
		return d, nil
	}
	return share(hca, deviceName{})
}

func share(hca *verbs.Context, name deviceName) (*shared, error) {
	ref, err := iface.Query(hca, driver.Def, iface.V(1, 0))
	if errors.Is(err, iface.ErrNoInterface) {
		err = fmt.Errorf("the device has no connection manager (a kernel device needs `modprobe rdma_ucm`): %w", err)
	}
	if err != nil {
		return nil, err
	}
	d := &shared{hca: hca, ref: ref, name: name, holds: 1}
	pool.byContext[hca] = d
	return d, nil
}

// holdName holds the device of that name, and opens it unless it is open.
func holdName(ctx context.Context, name deviceName) (*shared, error) {
	pool.Lock()
	defer pool.Unlock()
	if d := pool.byName[name]; d != nil {
		// A device that was removed may be back under its name.
		if _, err := d.hca.QueryDevice(); err == nil {
			d.holds++
			return d, nil
		}
	}
	dev, err := name.registry.Open(ctx, name.name)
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
	d, err := share(hca, name)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", name.name, err), hca.Close())
	}
	pool.byName[name] = d
	return d, nil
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
	d.holds++
	return d
}

func (d *shared) release() error {
	pool.Lock()
	defer pool.Unlock()
	if d.holds--; d.holds > 0 {
		return nil
	}
	delete(pool.byContext, d.hca)
	if pool.byName[d.name] == d {
		delete(pool.byName, d.name)
	}
	d.ref.Release()
	if d.name.registry == nil {
		return nil
	}
	return d.hca.Close()
}
