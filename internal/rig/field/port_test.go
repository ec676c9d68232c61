//go:build lab && linux

package field_test

import (
	"bytes"
	"net/netip"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/rig/netns"
	"github.com/verbena/verbena/verbs"
)

const (
	down      = verbs.EventPortDown
	active    = verbs.EventPortActive
	gidChange = verbs.EventGIDChange
)

// expect takes the next events of a context.
func expect(t *testing.T, hca *verbs.Context, events ...verbs.EventType) {
	t.Helper()
	for _, want := range events {
		got, err := hca.NextEvent(patience(t))
		require.NoError(t, err, "waiting for %v", want)
		require.Equal(t, verbs.Event{Type: want, Port: 1}.String(), got.String())
	}
}

// expectPort waits for a state of the port. The kernel takes several steps for some changes.
func (e *end) expectPort(state verbs.PortState, physical verbs.PhysicalState, gids int) {
	e.t.Helper()
	require.EventuallyWithT(e.t, func(t *assert.CollectT) {
		attr := must(e.hca.QueryPort(1))
		assert.Equal(t, state, attr.State)
		assert.Equal(t, physical, attr.PhysicalState)
		assert.Len(t, must(e.hca.QueryGIDs(1)), gids)
	}, 20*time.Second, time.Millisecond)
}

func TestThePortFollowsItsInterfaceAndItsAddress(t *testing.T) {
	a, b := netns.Pair(t, 1500)
	e := newEnd(t, a, a.IPv4, "")
	second := e.open()
	e.expectPort(verbs.PortActive, verbs.PhysicalLinkUp, 1)

	a.IP("address add 192.0.2.9/32 dev eth0", "link set eth0 down")
	expect(t, e.hca, down)
	e.expectPort(verbs.PortDown, verbs.PhysicalDisabled, 1)
	a.IP("link set eth0 up")
	expect(t, e.hca, active)

	b.IP("link set eth0 down")
	expect(t, e.hca, down)
	e.expectPort(verbs.PortDown, verbs.PhysicalPolling, 1)
	b.IP("link set eth0 up")
	expect(t, e.hca, active)

	a.IP("address delete 192.0.2.1/24 dev eth0")
	expect(t, e.hca, gidChange, down)
	e.expectPort(verbs.PortDown, verbs.PhysicalLinkUp, 0)
	a.IP("address add 192.0.2.1/24 dev eth0")
	expect(t, e.hca, gidChange, active)
	e.expectPort(verbs.PortActive, verbs.PhysicalLinkUp, 1)

	expect(t, second, down, active, down, active, gidChange, down, gidChange, active)
}

func TestADeviceOpensWithItsPortDown(t *testing.T) {
	a, _ := netns.Pair(t, 1500)
	a.IP("link set eth0 down")
	e := newEnd(t, a, a.IPv4, "")
	assert.Equal(t, verbs.PortDown, must(e.hca.QueryPort(1)).State)
	a.IP("link set eth0 up")
	expect(t, e.hca, active)
}

func TestThePortHasTheMTUAndSpeedOfItsInterface(t *testing.T) {
	a, b := netns.Pair(t, 1500)
	free, limited := newEnd(t, a, a.IPv4, ""), newEnd(t, b, b.IPv4, ",mtu=512")
	attr := must(free.hca.QueryPort(1))
	assert.Equal(t, verbs.MTU1024, attr.ActiveMTU)
	assert.Equal(t, "1X FDR10", attr.Width.String()+" "+attr.Speed.String(), "a veth claims 10 Gbit/s")

	setMTU := func(e *end, mtu string) verbs.MTU {
		e.host.IP("link set eth0 mtu 300", "link set eth0 mtu "+mtu)
		expect(t, e.hca, down, active)
		return must(e.hca.QueryPort(1)).ActiveMTU
	}
	assert.Equal(t, verbs.MTU512, setMTU(limited, "9000"))
	assert.Equal(t, verbs.MTU4096, setMTU(free, "9000"))
	require.NoError(t, free.qp.Modify(verbs.QPAttr{State: verbs.StateReset}, verbs.AttrState))
	require.NoError(t, free.qp.Connect(free.qp.Endpoint()))
	assert.Equal(t, verbs.MTU4096, must(free.qp.Query()).MTU)
}

func TestARequestOutlastsAnOutage(t *testing.T) {
	onBothVersions(t, func(t *testing.T, addrOf func(*netns.Host) netip.Addr) {
		for _, outage := range []string{"link set eth0 down", "address flush dev eth0 scope global", "link delete eth0"} {
			t.Run(outage, func(t *testing.T) {
				a, b := netns.Pair(t, 1500)
				near, far := newEnd(t, a, addrOf(a), ""), newEnd(t, b, addrOf(b), "")
				connect(near, far)
				near.post(verbs.OpWrite, far)
				require.NoError(t, near.outcome())

				a.IP(outage)
				require.Eventually(t, func() bool { return must(near.hca.QueryPort(1)).State == verbs.PortDown }, 20*time.Second, time.Millisecond)
				near.post(verbs.OpWrite, far)
				far.post(verbs.OpWrite, near)

				if outage == "link delete eth0" {
					netns.Cable(a, "eth0", b, "eth0", 1500)
				}
				for _, h := range []*netns.Host{a, b} {
					h.IP("link set eth0 up", "address replace "+h.IPv4.String()+"/24 dev eth0", "address replace "+h.IPv6.String()+"/64 dev eth0")
				}
				assert.NoError(t, near.outcome())
				assert.NoError(t, far.outcome())
				near.expectPort(verbs.PortActive, verbs.PhysicalLinkUp, 1)
			})
		}
	})
}

func TestOnlyAnOpenDeviceOffLoopbackWatchesTheLinks(t *testing.T) {
	watching := func() bool {
		stacks := make([]byte, 1<<20)
		return bytes.Contains(stacks[:runtime.Stack(stacks, true)], []byte("netwatch.(*Watcher).listen"))
	}
	a, _ := netns.Pair(t, 1500)
	t.Run("open", func(t *testing.T) {
		newEnd(t, a, a.IPv4, "")
		assert.Eventually(t, watching, 20*time.Second, time.Millisecond)
	})
	newEnd(t, a, netip.MustParseAddr("127.0.0.1"), "")
	assert.Never(t, watching, 20*time.Millisecond, time.Millisecond)
}
