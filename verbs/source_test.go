package verbs_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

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

func withPortEvents(events <-chan driver.Event) disguise {
	return func(table *driver.Table) {
		table.NextEvent = func(ctx context.Context, _ driver.Handle) (driver.Event, error) {
			select {
			case event := <-events:
				return event, nil
			case <-ctx.Done():
				return driver.Event{}, ctx.Err()
			}
		}
	}
}

func newChangingPort(t *testing.T, gids ...verbs.GIDEntry) (*host, *changingPort) {
	p := &changingPort{gids: gids, mtu: verbs.MTU1024, events: make(chan driver.Event)}
	return newHost(t, withPort(func(_ uint8, a *verbs.PortAttr) { a.ActiveMTU = p.mtu }), withPortEvents(p.events), func(table *driver.Table) {
		table.QueryGIDs = func(driver.Handle, uint8) ([]verbs.GIDEntry, error) { return p.gids, nil }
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

// handleLog plays a kernel's address handles, and a GID table that the context's
// own goroutine reads.
type handleLog struct {
	mu       sync.Mutex
	index    int // of the port's one address
	refusals int // of the next handles
	live     map[driver.Handle]int
	sentFrom int
}

func (l *handleLog) locked(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
}

func (l *handleLog) disguise(table *driver.Table) {
	inner := *table
	table.QueryGIDs = func(driver.Handle, uint8) (gids []verbs.GIDEntry, _ error) {
		l.locked(func() { gids = []verbs.GIDEntry{entry(l.index, "127.0.0.1", "lo")} })
		return gids, nil
	}
	table.CreateAH = func(pd driver.Handle, attr verbs.AHAttr) (driver.Handle, error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.refusals > 0 {
			l.refusals--
			return nil, verbs.ErrInvalid
		}
		index := attr.GIDIndex
		attr.GIDIndex = 0
		ah := must(inner.CreateAH(pd, attr))
		l.live[ah] = index
		return ah, nil
	}
	table.DestroyAH = func(ah driver.Handle) error {
		l.locked(func() { delete(l.live, ah) })
		return inner.DestroyAH(ah)
	}
	table.CreateQP = func(pd driver.Handle, config driver.QPConfig) (driver.QP, error) {
		qp := must(inner.CreateQP(pd, config))
		post := qp.PostSend
		qp.PostSend = func(wrs []driver.SendWR) (int, error) {
			l.locked(func() { l.sentFrom = l.live[wrs[0].AH] })
			return post(wrs)
		}
		return qp, nil
	}
}

func TestAnAHFollowsItsGIDToANewIndex(t *testing.T) {
	log := &handleLog{index: 1, live: map[driver.Handle]int{}}
	events := make(chan driver.Event)
	h := newHost(t, log.disguise, withPortEvents(events), strict(t))
	qp := h.qp(verbs.QPConfig{Type: verbs.UD})
	ah := must(h.pd.CreateAH(qp.PathTo(qp.Endpoint())))
	for index := 2; index < 6; index++ {
		log.locked(func() {
			log.index = index
			if index == 3 {
				log.refusals = 1 // the route comes later than the address
			}
		})
		events <- driver.Event{Type: verbs.EventGIDChange, Port: 1}
		require.Eventually(t, func() bool { return ah.Attr().GIDIndex == index }, time.Minute, time.Millisecond)
		must(qp.PostSend(verbs.SendWR{Op: verbs.OpSend, AH: ah, RemoteQPN: qp.Num()}))
		require.NoError(t, h.next().Err())
		assert.NoError(t, h.hca.Borrow(func(handles []driver.Handle) error {
			log.locked(func() {
				assert.Equal(t, index, log.sentFrom)
				assert.Equal(t, index, log.live[handles[0]])
				assert.Len(t, log.live, 2, "a flapping address must not fill the kernel's table")
			})
			return nil
		}, ah))
	}
	require.NoError(t, ah.Close())
	assert.Empty(t, log.live)
}
