package device

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/verbena/verbena/internal/netwatch"
	"github.com/verbena/verbena/verbs/driver"
)

func TestThePortChoosesItsLink(t *testing.T) {
	addr := netip.MustParseAddr("fe80::1")
	link := func(index int, carrier, hasAddr bool) netwatch.Link {
		l := netwatch.Link{Index: index, MTU: 1500, Up: true, Carrier: carrier}
		if hasAddr {
			l.Addrs = []netip.Addr{addr}
		}
		return l
	}
	const present = 3
	for name, c := range map[string]struct {
		links        []netwatch.Link
		scope, index int
		active       bool
	}{
		"no change":                 {[]netwatch.Link{link(2, true, true), link(present, true, true)}, 0, present, true},
		"no carrier":                {[]netwatch.Link{link(2, true, false), link(present, false, true)}, 0, present, false},
		"no address":                {[]netwatch.Link{link(present, true, false)}, 0, present, false},
		"no link":                   {[]netwatch.Link{link(2, true, false)}, 0, present, false},
		"the address has moved":     {[]netwatch.Link{link(present, true, false), link(4, true, true)}, 0, 4, true},
		"a twin that works":         {[]netwatch.Link{link(present, false, true), link(4, true, true)}, 0, 4, true},
		"a twin beyond the scope":   {[]netwatch.Link{link(present, false, true), link(4, true, true)}, present, present, false},
		"made anew, beyond a scope": {[]netwatch.Link{link(4, true, true)}, present, present, false},
		"too narrow":                {[]netwatch.Link{{Index: present, MTU: 300, Carrier: true, Addrs: []netip.Addr{addr}}}, 0, present, false},
	} {
		state := portState{index: present, mtu: driver.MTU4096}.following(c.links, addr, c.scope)
		assert.Equal(t, c.index, state.index, name)
		assert.Equal(t, c.active, state.active(), name)
		assert.NotZero(t, state.activeMTU(), name)
	}
}

func TestARateIsNeverUnderstated(t *testing.T) {
	for mbits, want := range map[int]string{0: "1X SDR", 1000: "1X SDR", 25_000: "1X EDR", 30_000: "4X FDR10", 100_000: "4X EDR", 1_600_000: "8X NDR"} {
		r := rateFor(mbits)
		assert.Equal(t, want, r.width.String()+" "+r.speed.String())
	}
}
