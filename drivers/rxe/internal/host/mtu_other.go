//go:build !linux

package host

import (
	"context"
	"net/netip"
)

// PathMTU returns 0, for unknown: only Linux tells a route's MTU.
func PathMTU(_ context.Context, _, _ netip.Addr, _ bool) int { return 0 }
