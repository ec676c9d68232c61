package gidtable_test

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/verbena/verbena/internal/gidtable"
	"github.com/verbena/verbena/verbs/driver"
)

func TestEachEntryBeatsThoseBeforeIt(t *testing.T) {
	entry := func(addr string, kind driver.GIDType) driver.GIDEntry {
		return driver.GIDEntry{GID: driver.GIDFromAddr(netip.MustParseAddr(addr)), Type: kind}
	}
	table := []driver.GIDEntry{
		entry("::", driver.GIDRoCEv2),
		entry("192.0.2.1", driver.GIDRoCEv1),
		entry("fe80::1", driver.GIDRoCEv2),
		entry("127.0.0.1", driver.GIDRoCEv2),
		entry("2001:db8::1", driver.GIDRoCEv2),
		entry("192.0.2.1", driver.GIDRoCEv2),
	}
	assert.Zero(t, gidtable.Best(nil))
	for i, want := range table {
		assert.Equal(t, want, gidtable.Best(table[:i+1]))
	}
	assert.Equal(t, table[5], gidtable.Best(append(table, entry("192.0.2.2", driver.GIDRoCEv2))), "the first of equals")
}
