// Package gidtable chooses the default address of a port, so that the
// conformance suite tests the one that applications get.
package gidtable

import (
	"cmp"
	"slices"

	"github.com/verbena/verbena/verbs/driver"
)

// Best returns the entry that is most likely to reach a peer, and of equals the
// first. It returns the zero value if there are none.
func Best(table []driver.GIDEntry) driver.GIDEntry {
	if len(table) == 0 {
		return driver.GIDEntry{}
	}
	return slices.MaxFunc(table, func(a, b driver.GIDEntry) int { return cmp.Compare(reach(a), reach(b)) })
}

// reach ranks a GID by how far it is routed.
func reach(e driver.GIDEntry) int {
	switch addr := e.GID.Addr(); {
	case e.GID.IsZero(): // a hole that the driver left in
		return -1
	case e.Type != driver.GIDRoCEv2:
		return 0
	case addr.IsLinkLocalUnicast():
		return 1
	case addr.IsLoopback():
		return 2
	case addr.Is6():
		return 3
	}
	return 4
}
