package verbs_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
)

// changingPort plays the port of a kernel device, whose GID table a test rewrites.
type changingPort struct {
	gids   []verbs.GIDEntry
	mtu    verbs.MTU
	events chan driver.Event
	used   int // the GID index of the last path that a QP was given
}

func entry(index int, addr, netdev string) verbs.GIDEntry {
	return verbs.GIDEntry{Index: index, GID: gid(addr), Type: verbs.GIDRoCEv2, Netdev: netdev}
}

func newChangingPort(t *testing.T, gids ...verbs.GIDEntry) (*host, *changingPort) {
	p := &changingPort{gids: gids, mtu: verbs.MTU1024, events: make(chan driver.Event)}
	return newHost(t, withPort(func(_ uint8, a *verbs.PortAttr) { a.ActiveMTU = p.mtu }), func(table *driver.Table) {
		table.QueryGIDs = func(driver.Handle, uint8) ([]verbs.GIDEntry, error) { return p.gids, nil }
		table.NextEvent = func(ctx context.Context, _ driver.Handle) (driver.Event, error) {
			select {
			case event := <-p.events:
				return event, nil
			case <-ctx.Done():
				return driver.Event{}, ctx.Err()
			}
		}
		modify := table.ModifyQP
		table.ModifyQP = func(qp driver.Handle, attr verbs.QPAttr, mask verbs.AttrMask) error {
			if mask&verbs.AttrPath != 0 {
				p.used = attr.Path.GIDIndex
				attr.Path = verbs.AHAttr{Port: 1, GID: gid("127.0.0.1")} // nothing is sent
			}
			return modify(qp, attr, mask)
		}
	}), p
}

func TestAQPFollowsItsGIDToANewIndex(t *testing.T) {
	for _, order := range []string{"move, reset", "reset, move", "never connected"} {
		for _, index := range []*int{nil, new(1)} {
			h, port := newChangingPort(t, entry(1, "192.0.2.1", "eth0"))
			qp := h.qp(verbs.QPConfig{GIDIndex: index})
			peer := qp.Endpoint()
			if order != "never connected" {
				require.NoError(t, qp.Connect(peer))
			}
			if order == "reset, move" {
				move(t, qp, verbs.StateReset)
				qp.Endpoint()
			}
			v1 := entry(3, "192.0.2.1", "eth0")
			v1.Type = verbs.GIDRoCEv1
			port.gids = []verbs.GIDEntry{entry(1, "192.0.2.9", "eth0"), entry(2, "192.0.2.1", "vlan"), v1, entry(4, "192.0.2.1", "eth0")}
			if order == "move, reset" {
				move(t, qp, verbs.StateReset)
			}
			require.NoError(t, qp.Connect(peer), order)
			assert.Equal(t, 4, port.used, order)
			assert.Equal(t, peer.GID, qp.Endpoint().GID, order)
		}
	}
}

func TestAResetQPTakesAnotherGIDOnlyWhileItsOwnIsGoneAndWasNotChosen(t *testing.T) {
	own, other := entry(1, "192.0.2.1", "eth0"), entry(1, "192.0.2.9", "eth0")
	h, port := newChangingPort(t, own)
	free, chosen := h.qp(verbs.QPConfig{}), h.qp(verbs.QPConfig{GIDIndex: new(1)})
	peer := free.Endpoint()
	port.gids = []verbs.GIDEntry{other}
	refused(t, free.Connect(peer), verbs.ErrInvalid, "address is gone") // the peer was told that one
	move(t, free, verbs.StateReset)
	move(t, chosen, verbs.StateReset)
	assert.Equal(t, other.GID, free.Endpoint().GID)
	assert.Equal(t, own.GID, chosen.Endpoint().GID)
	refused(t, chosen.Connect(peer), verbs.ErrInvalid, "address is gone")

	own.Index = 2
	port.gids = []verbs.GIDEntry{other, own}
	for _, qp := range []*verbs.QP{free, chosen} {
		assert.Equal(t, own.GID, qp.Endpoint().GID)
		require.NoError(t, qp.Connect(peer))
		assert.Equal(t, 2, port.used)
	}
}

func TestALinkLocalGIDStaysOnItsInterface(t *testing.T) {
	h, port := newChangingPort(t, entry(0, "fe80::1", "eth0"))
	qp := h.qp(verbs.QPConfig{})
	port.gids = []verbs.GIDEntry{entry(0, "fe80::1", "vlan")}
	refused(t, qp.Connect(qp.Endpoint()), verbs.ErrInvalid, "address is gone")
}

func TestAQPThatWasMadeWithoutAGIDGetsOne(t *testing.T) {
	h, port := newChangingPort(t)
	qp := h.qp(verbs.QPConfig{})
	assert.Zero(t, qp.Endpoint().GID)
	port.gids = []verbs.GIDEntry{entry(2, "192.0.2.1", "eth0")}
	require.NoError(t, qp.Connect(qp.Endpoint()))
	assert.Equal(t, 2, port.used)
}

func TestAResetQPConnectsWithTheMTUThatItsPeerWasTold(t *testing.T) {
	h, port := newChangingPort(t, entry(0, "192.0.2.1", "eth0"))
	qp := h.qp(verbs.QPConfig{})
	move(t, qp, verbs.StateReset)
	port.mtu = verbs.MTU2048
	peer := qp.Endpoint()
	assert.Equal(t, verbs.MTU2048, peer.MTU)
	port.mtu = verbs.MTU4096
	peer.MTU = verbs.MTU4096
	require.NoError(t, qp.Connect(peer))
	assert.Equal(t, verbs.MTU2048, must(qp.Query()).MTU)
	assert.Equal(t, verbs.MTU2048, qp.Endpoint().MTU)
}

func TestUDPathsFollowTheGIDToANewIndex(t *testing.T) {
	own, peer := gid("2001:db8::1"), gid("2001:db8::2")
	h, port := newChangingPort(t, entry(1, "2001:db8::1", "eth0"))
	asks, answers := h.qp(verbs.QPConfig{Type: verbs.UD}), h.qp(verbs.QPConfig{Type: verbs.UD})
	port.gids = []verbs.GIDEntry{entry(4, "2001:db8::1", "eth0")}
	assert.Equal(t, 4, asks.PathTo(verbs.Endpoint{GID: peer}).GIDIndex)

	port.events <- driver.Event{Type: verbs.EventGIDChange, Port: 1}
	h.awaitEvent(verbs.EventGIDChange)
	header := slices.Concat([]byte{0x60, 0, 0, 0, 0, 0, 17, 64}, peer[:], own[:])
	assert.Equal(t, 4, must(answers.PathFrom(verbs.WC{Flags: verbs.WCWithGRH}, header)).GIDIndex)
}
