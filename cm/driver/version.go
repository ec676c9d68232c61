package driver

import (
	"context"
	"errors"
	"fmt"

	"github.com/verbena/verbena/iface"
)

// limitToVersion keeps the fields of 1.1 from a driver that states 1.0. Those that
// only permit something are cleared, and those that demand something are refused.
func limitToVersion(table *Table, version iface.Version) {
	if version >= iface.V(1, 1) {
		return
	}
	tooNew := func(what string) error {
		return fmt.Errorf("%s needs cm 1.1, and the device offers %v: %w", what, version, errors.ErrUnsupported)
	}
	listen, resolve := table.Listen, table.Resolve
	table.Listen = func(config ListenConfig) (ID, error) {
		switch {
		case config.Type != 0 || config.Protocol == ProtocolIB:
			return ID{}, tooNew("a choice of QP type")
		case config.IPv6Only:
			return ID{}, tooNew("a wildcard for IPv6 alone")
		}
		config.ReusePort, config.AnyHostAddr = false, false
		return listen(config)
	}
	table.Resolve = func(ctx context.Context, config RouteConfig) (ID, error) {
		if config.Type != 0 || config.Protocol == ProtocolIB {
			return ID{}, tooNew("a choice of QP type")
		}
		config.ReusePort, config.AnyHostAddr = false, false
		return resolve(ctx, config)
	}
}
