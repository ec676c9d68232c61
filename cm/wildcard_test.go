package cm_test

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/faults"
	"github.com/verbena/verbena/internal/netwatch"
	"github.com/verbena/verbena/registry"
	verbsdriver "github.com/verbena/verbena/verbs/driver"
)

// fakeHost makes up a device for any address, but keeps them all on loopback: the
// one for 192.0.2.N listens on 127.0.9.N, and the one for fe80::N too.
type fakeHost struct {
	*registry.Registry

	mu        sync.Mutex
	refusals  map[string]error // by spec
	opened    []string
	listening map[string]*registry.Device
}

func standIn(addr netip.Addr) netip.Addr {
	return netip.AddrFrom4([4]byte{127, 0, 9, addr.As16()[15]})
}

func newFakeHost(t *testing.T) *fakeHost {
	h := &fakeHost{Registry: new(registry.Registry), refusals: map[string]error{}, listening: map[string]*registry.Device{}}
	require.NoError(t, h.Register(registry.Driver{
		Name: "soft", Open: h.open,
		Devices: func(context.Context) ([]registry.Info, error) { return nil, nil },
		ForAddress: func(local, remote netip.Addr) (string, bool) {
			switch {
			case local.IsUnspecified() || local.IsLoopback():
				return "loopback", true
			case remote.IsValid():
				return local.String() + " to dial", true
			}
			return local.String(), true
		},
	}))
	return h
}

func (h *fakeHost) open(ctx context.Context, spec string) (*registry.Device, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.refusals[spec]; err != nil {
		return nil, err
	}
	h.opened = append(h.opened, spec)
	name := "rxe:"
	if h.refusals[strings.TrimSuffix(spec, " to dial")] != nil {
		name = "rxe:port=0"
	}
	dev, err := registry.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	return registry.NewDevice(dev.Info(), iface.Filter(dev, driver.Def.Wrap(func(table *driver.Table) {
		inner := *table
		var listener verbsdriver.Handle // guarded by h.mu
		table.Listen = func(config driver.ListenConfig) (driver.ID, error) {
			addr := standIn(config.Local.Addr())
			if spec == "loopback" {
				addr = netip.MustParseAddr("127.0.0.1")
			}
			config.Local = netip.AddrPortFrom(addr, config.Local.Port())
			id, err := inner.Listen(config)
			h.mu.Lock()
			defer h.mu.Unlock()
			if err == nil {
				listener = id.Handle
				h.listening[spec] = dev
			}
			return id, err
		}
		table.Resolve = func(ctx context.Context, config driver.RouteConfig) (driver.ID, error) {
			config.Local = netip.AddrPort{}
			config.Remote = netip.AddrPortFrom(standIn(config.Remote.Addr()), config.Remote.Port())
			return inner.Resolve(ctx, config)
		}
		table.Close = func(id verbsdriver.Handle) error {
			err := inner.Close(id)
			h.mu.Lock()
			defer h.mu.Unlock()
			if id == listener {
				delete(h.listening, spec)
			}
			return err
		}
	})), dev), nil
}

func (h *fakeHost) refuse(spec string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.refusals[spec] = err
}

func (h *fakeHost) listeners() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Sorted(maps.Keys(h.listening))
}

func (h *fakeHost) awaitListeners(t *testing.T, want ...string) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Equal(t, want, h.listeners()) }, time.Minute, time.Millisecond)
}

// addHardware adds a kernel device, which has one address and a space of ports of its own.
func (h *fakeHost) addHardware(t *testing.T, own string) {
	open := func(ctx context.Context, _ string) (*registry.Device, error) {
		dev, err := registry.Open(ctx, "rxe:")
		if err != nil {
			return nil, err
		}
		return registry.NewDevice(dev.Info(), iface.Filter(dev, driver.Def.Wrap(func(table *driver.Table) {
			inner := table.Listen
			table.Listen = func(config driver.ListenConfig) (driver.ID, error) {
				if addr := config.Local.Addr(); !addr.IsUnspecified() && addr.String() != own {
					return driver.ID{}, cm.ErrNoRoute
				}
				config.Protocol = cm.ProtocolIBAL
				config.Local = netip.AddrPortFrom(standIn(config.Local.Addr()), config.Local.Port())
				return inner(config)
			}
		})), dev), nil
	}
	require.NoError(t, h.Register(registry.Driver{Name: "nic", Open: open, Devices: func(context.Context) ([]registry.Info, error) {
		return []registry.Info{{Name: "nic0", Hardware: true}}, nil
	}}))
}

func link(name string, addrs ...string) netwatch.Link {
	l := netwatch.Link{Name: name}
	for _, addr := range addrs {
		l.Addrs = append(l.Addrs, netip.MustParseAddr(addr))
	}
	return l
}

func at(ln *cm.Listener, host string) string { return fmt.Sprintf("%s:%d", host, ln.Addr().Port()) }

func TestAWildcardHasADeviceForEachAddress(t *testing.T) {
	h := newFakeHost(t)
	bridged := link("veth0", "fe80::4", "192.0.2.5")
	bridged.Enslaved = true
	cm.FakeLinks(t, link("lo", "127.0.0.1", "::1", "192.0.2.1"), link("eth0", "192.0.2.1", "fe80::2", "2001:db8::3"), bridged)
	ln := closing(cm.Listen(t.Context(), "0.0.0.0:0", cm.WithRegistry(h.Registry)))(t)
	assert.Equal(t, []string{"192.0.2.1", "192.0.2.5", "2001:db8::3", "fe80::2%eth0", "loopback"}, h.listeners())

	_, viaLoopback := connect(t, ln, at(ln, "127.0.0.1"))
	assert.Same(t, ln.Context(), viaLoopback.Context())
	client, viaNetwork := connect(t, ln, at(ln, "127.0.9.3"))
	assert.NotSame(t, ln.Context(), viaNetwork.Context())
	require.NoError(t, ln.Close())
	assert.Empty(t, h.listeners())
	ping(t, client, viaNetwork)
}

func TestAWildcardFollowsTheAddresses(t *testing.T) {
	h := newFakeHost(t)
	change := cm.FakeLinks(t, link("eth0", "192.0.2.1"))
	ln := closing(cm.Listen(t.Context(), ":0", cm.WithRegistry(h.Registry)))(t)
	client, server := connect(t, ln, at(ln, "127.0.9.1"))

	accepted := make(chan error)
	go func() { // a Next that waits from before the change
		req, err := ln.Next(patient(t))
		if err == nil {
			err = req.Reject([]byte("heard"))
		}
		accepted <- err
	}()
	change(link("eth0", "192.0.2.2"))
	h.awaitListeners(t, "192.0.2.2", "loopback")
	_, err := cm.Dial(patient(t), at(ln, "127.0.9.2"))
	assert.ErrorContains(t, err, "the peer's program rejected it")
	require.NoError(t, <-accepted)
	ping(t, client, server)

	change(link("eth0", "192.0.2.1", "192.0.2.2"))
	h.awaitListeners(t, "192.0.2.1", "192.0.2.2", "loopback")
	_, again := connect(t, ln, at(ln, "127.0.9.1"))
	assert.Same(t, server.Context(), again.Context())
}

func TestAWildcardReplacesADeviceThatWasRemoved(t *testing.T) {
	h := newFakeHost(t)
	cm.FakeLinks(t, link("eth0", "192.0.2.1"))
	ln := closing(cm.Listen(t.Context(), ":0", cm.WithRegistry(h.Registry)))(t)
	_, server := connect(t, ln, at(ln, "127.0.9.1"))
	ref, err := iface.Query(server.Context(), faults.Def, iface.V(1, 0))
	require.NoError(t, err)
	ref.Table.Remove()
	ref.Release()

	connect(t, ln, at(ln, "127.0.0.1")) // Next does not fail for one address
	require.Eventually(t, func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		return len(h.opened) == 3 && len(h.listening) == 2
	}, time.Minute, time.Millisecond)
	connect(t, ln, at(ln, "127.0.9.1"))
}

func TestAnAddressThatCannotBeServed(t *testing.T) {
	held := fmt.Errorf("UDP port 4791 is held by another user: %w", syscall.EADDRINUSE)
	for name, c := range map[string]struct {
		err             error
		hardware, fails bool
	}{
		"another user has the UDP port": {err: held, fails: true},
		"out of descriptors":            {err: syscall.EMFILE, fails: true},
		"the kernel has the UDP port":   {err: held, hardware: true},
		"the address has just gone":     {err: syscall.EADDRNOTAVAIL},
	} {
		t.Run(name, func(t *testing.T) {
			h := newFakeHost(t)
			if c.hardware {
				h.addHardware(t, "192.0.2.9")
			}
			h.refuse("192.0.2.2", c.err)
			cm.FakeLinks(t, link("eth0", "192.0.2.1", "192.0.2.2"))
			ln, err := cm.Listen(t.Context(), ":0", cm.WithRegistry(h.Registry))
			if c.fails {
				assert.ErrorIs(t, err, c.err)
				assert.ErrorContains(t, err, "listen on 127.0.0.1")
				assert.Empty(t, h.listeners())
				return
			}
			closing(ln, err)(t)
			assert.Equal(t, []string{"192.0.2.1", "loopback"}, h.listeners())
			h.refuse("192.0.2.2", nil)
			h.awaitListeners(t, "192.0.2.1", "192.0.2.2", "loopback")
		})
	}
}

func TestAWildcardNeedsItsPortOnEveryAddress(t *testing.T) {
	h := newFakeHost(t)
	cm.FakeLinks(t, link("eth0", "192.0.2.1"))
	one := closing(cm.Listen(t.Context(), "192.0.2.1:0", cm.WithRegistry(h.Registry)))(t)
	_, err := cm.Listen(t.Context(), at(one, ""), cm.WithRegistry(h.Registry))
	assert.ErrorIs(t, err, cm.ErrAddrInUse)
	assert.ErrorIs(t, err, syscall.EADDRINUSE)
	assert.Equal(t, []string{"192.0.2.1"}, h.listeners())
}

func TestAWildcardLeavesTheKernelsAddressesToIt(t *testing.T) {
	h := newFakeHost(t)
	h.addHardware(t, "192.0.2.1")
	cm.FakeLinks(t, link("eth0", "192.0.2.1"), link("eth1", "192.0.2.2"))
	closing(cm.Listen(t.Context(), ":0", cm.WithRegistry(h.Registry)))(t)
	assert.Equal(t, []string{"192.0.2.2", "loopback"}, h.listeners())
}

func TestANamedDeviceStaysWhereItIs(t *testing.T) {
	h := newFakeHost(t)
	cm.FakeLinks(t, link("eth0", "192.0.2.1"))
	closing(cm.Listen(t.Context(), ":0", cm.WithRegistry(h.Registry), cm.WithDevice(openContext(t, "rxe:"))))(t)
	assert.Empty(t, h.listeners())
	t.Setenv("VERBENA_DEVICE", "soft:loopback")
	closing(cm.Listen(t.Context(), ":0", cm.WithRegistry(h.Registry)))(t)
	assert.Equal(t, []string{"loopback"}, h.listeners())
}

func TestDialersAndListenersShareADevice(t *testing.T) {
	const local = "192.0.2.1:0"
	resolve := func(t *testing.T, h *fakeHost) *cm.Route {
		return closing(cm.Resolve(t.Context(), "192.0.2.2:1", cm.WithRegistry(h.Registry), cm.WithLocalAddr(local)))(t)
	}
	listen := func(t *testing.T, h *fakeHost) *cm.Listener {
		return closing(cm.Listen(t.Context(), local, cm.WithRegistry(h.Registry)))(t)
	}
	t.Run("the listener is first", func(t *testing.T) {
		h := newFakeHost(t)
		assert.Same(t, listen(t, h).Context(), resolve(t, h).Context())
	})
	t.Run("the dialer is first", func(t *testing.T) {
		h := newFakeHost(t)
		route := resolve(t, h)
		port, err := route.Context().QueryPort(1)
		require.NoError(t, err)
		// Where the kernel has port 4791, no device here gets it.
		assert.Equal(t, port.UDPPort == 0, route.Context() == listen(t, h).Context())
		assert.Equal(t, "192.0.2.1 to dial", h.opened[0])
	})
	t.Run("the dialer is off port 4791", func(t *testing.T) {
		h := newFakeHost(t)
		h.refuse("192.0.2.1", syscall.EADDRINUSE)
		route := resolve(t, h)
		assert.Same(t, route.Context(), resolve(t, h).Context())
		_, err := cm.Listen(t.Context(), local, cm.WithRegistry(h.Registry))
		assert.ErrorIs(t, err, syscall.EADDRINUSE)
		h.refuse("192.0.2.1", nil)
		assert.NotSame(t, route.Context(), listen(t, h).Context())
	})
}
