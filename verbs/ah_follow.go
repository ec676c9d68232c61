package verbs

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/verbena/verbena/verbs/driver"
)

// A driver's address handle names its source by a GID index, and an address can
// leave its port and return at another. An AH then gets a new handle.

// The kernel finds the route and the neighbour when a handle is made, and may
// list an address before it can do either.
const (
	followTries = 10
	followPause = 500 * time.Millisecond
)

// ahVersion is a driver's handle, and the path that it was made with.
type ahVersion struct {
	handle driver.Handle
	attr   AHAttr
}

// followGIDs keeps the context's address handles up to date, after each signal on
// changed. It has a goroutine of its own, since making a handle can take seconds.
func (c *Context) followGIDs(ctx context.Context, changed <-chan struct{}) {
	var again <-chan time.Time
	for tries := 0; ; tries++ {
		select {
		case <-ctx.Done():
			return
		case <-changed:
			tries = 0
		case <-again:
		}
		again = nil
		if !c.moveAHs() && tries < followTries {
			again = time.After(followPause)
		}
	}
}

// moveAHs reports whether every handle that had to move could.
func (c *Context) moveAHs() bool {
	ahs, all := c.movableAHs()
	tables := map[uint8][]GIDEntry{}
	for _, ah := range ahs {
		port := ah.Attr().Port
		if _, known := tables[port]; !known {
			gids, err := c.QueryGIDs(port)
			tables[port] = gids
			all = all && err == nil
		}
		err := c.use(func() error { return ah.move(tables[port]) }, ah)
		all = all && (err == nil || errors.Is(err, ErrClosed))
	}
	return all
}

// movableAHs leaves out those whose handle an adopted object may have kept. All is
// false if one is still being made, perhaps with the index from before the change.
func (c *Context) movableAHs() (ahs []*AH, all bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	all = true
	for _, o := range c.objects {
		switch ah, ok := o.owner.(*AH); {
		case !ok:
		case o.state != lifeOpen:
			all = false
		case len(o.users) == 0 && !ah.source.GID.IsZero():
			ahs = append(ahs, ah)
		}
	}
	return ahs, all
}

// move gives the AH a new handle, if its source is now at another index.
func (ah *AH) move(gids []GIDEntry) error {
	old := ah.current.Load()
	found := findAddress(gids, ah.source)
	if found.Index == goneIndex || found.Index == old.attr.GIDIndex {
		return nil
	}
	attr := old.attr
	attr.GIDIndex = found.Index
	handle, err := ah.obj.hca.table.CreateAH(ah.pd, attr)
	if err != nil {
		return err
	}
	// Sends in flight may name the handle that is replaced, so it stays until the
	// next move. No longer, since it holds its entry of the kernel's table.
	if ah.unused() {
		_ = ah.destroyReplaced() // Close tries again, and reports it
	}
	ah.replaced = append(ah.replaced, old.handle)
	ah.current.Store(&ahVersion{handle, attr})
	ah.source = found
	return nil
}

// unused reports whether no post, and no call but move, has a handle of the AH.
func (ah *AH) unused() bool {
	c := ah.obj.hca
	c.mu.Lock()
	defer c.mu.Unlock()
	return ah.obj.calls == 1 && ah.obj.pins.Load() == 0 && len(ah.obj.users) == 0
}

func (ah *AH) destroyReplaced() error {
	for len(ah.replaced) > 0 {
		if err := gone(ah.obj.hca.table.DestroyAH(ah.replaced[0])); err != nil {
			return err
		}
		ah.replaced = slices.Delete(ah.replaced, 0, 1)
	}
	return nil
}
