// Package cmbridge carries connection management between a plugin and its host.
// All of it is control calls, which are derived from the table.
package cmbridge

import (
	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/plugin/bridge"
	"github.com/verbena/verbena/plugin/internal/derive"
	"github.com/verbena/verbena/plugin/internal/object"
)

func init() {
	bridge.Register(driver.Def, proxy, stub)
	bridge.RegisterError("cm.ErrAddrInUse", driver.ErrAddrInUse)
	bridge.RegisterError("cm.ErrNoRoute", driver.ErrNoRoute)
	bridge.RegisterError("cm.ErrUnreachable", driver.ErrUnreachable)
}

var derived = object.Derive(driver.Def, derive.Rules{
	Takes: map[string][]string{"cm.ID": {"Connect", "Establish", "Accept", "Reject", "Disconnect", "NextEvent", "Close"}},
})

func proxy(c *bridge.Client) (*driver.Table, error) { return derived.Proxy(c), nil }

func stub(s *bridge.Server, t *driver.Table) error {
	derived.Stub(s, t)
	return nil
}
