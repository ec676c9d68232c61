package cm_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/rig/dnstest"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
	verbsdriver "github.com/verbena/verbena/verbs/driver"
)

// userspaceOnly hides the machine's hardware, which a wildcard would reach.
func userspaceOnly(t *testing.T) *registry.Registry {
	r, d := new(registry.Registry), rxe.Driver()
	d.Devices = func(context.Context) ([]registry.Info, error) { return nil, nil }
	require.NoError(t, r.Register(d))
	return r
}

func TestLoopbackByAnyName(t *testing.T) {
	r := cm.WithRegistry(userspaceOnly(t))
	dnstest.Serve(t, dnstest.Names{"localhost6.test": {"127.0.0.1", "::1"}, "both.test": {"::1", "127.0.0.1"}})
	for _, c := range []struct{ listen, dial, seen string }{
		{"127.0.0.1", "127.0.0.1", "127.0.0.1"},
		{"127.0.0.1", "localhost", "127.0.0.1"},
		{" localhost", "", "127.0.0.1"},
		{"", "127.0.0.7", "127.0.0.7"},
		{"", "[::1]", "::1"},
		{"[::1]", "[::1]", "::1"},
		{"0.0.0.0", "[::1]", "::1"},
		{"[::1]", "localhost6.test", "::1"},
		{"[::1]", "[::]", "::1"},
		{"[::]", "[::]", "127.0.0.1"},
		{"both.test", "0.0.0.0", "127.0.0.1"},
		{"[::1%lo]", "[::1%1]", "::1"},
		{"0.0.0.0", "[::ffff:127.0.0.1]", "127.0.0.1"},
	} {
		t.Run(c.listen+" "+c.dial, func(t *testing.T) {
			ln := closing(cm.Listen(t.Context(), c.listen+":0", r))(t)
			client, server := connect(t, ln, fmt.Sprintf("%s:%d\n", c.dial, ln.Addr().Port()), r)
			assert.Equal(t, c.seen, server.LocalAddr().Addr().String())
			assert.Equal(t, server.LocalAddr(), client.RemoteAddr())
			assert.Equal(t, client.LocalAddr(), server.RemoteAddr())
			assert.Same(t, ln.Context(), client.Context())
			ping(t, client, server)
		})
	}
}

func TestProcessesShareLoopback(t *testing.T) {
	first, child := startServer(t, "127.0.0.1:0")
	second, _ := startServer(t, "127.0.0.1:0")
	for _, address := range []string{first, second} {
		conn := closing(cm.Dial(patient(t), address))(t)
		assert.Equal(t, "child", string(conn.PrivateData()[:5]))
		require.NoError(t, conn.Disconnect(patient(t)))
	}
	_, err := cm.Listen(t.Context(), first)
	require.ErrorIs(t, err, cm.ErrAddrInUse)
	require.ErrorIs(t, err, syscall.EADDRINUSE)

	require.NoError(t, child.Process.Kill())
	_ = child.Wait()
	_, err = cm.Dial(patient(t), first)
	require.ErrorIs(t, err, syscall.ECONNREFUSED)
	require.ErrorContains(t, err, "nothing listens on that port")
	closing(cm.Listen(t.Context(), first))(t)
}

func TestTheDeviceLivesUntilItsLastUserCloses(t *testing.T) {
	ln := listen(t)
	client, server := connect(t, ln, ln.Addr().String())
	dev := closing(cm.OpenDevice(t.Context(), ln.Addr().String()))(t)
	hca := dev.Context()
	require.Same(t, hca, client.Context())
	require.NoError(t, errors.Join(ln.Close(), client.Close(), server.Close()))
	_, err := hca.AllocPD()
	require.NoError(t, err)
	require.NoError(t, dev.Close())
	_, err = hca.AllocPD()
	require.ErrorIs(t, err, verbs.ErrClosed)
}

func TestANamedDeviceIsLeftOpen(t *testing.T) {
	hca := openContext(t, "rxe:")
	require.NoError(t, listen(t, cm.WithDevice(hca)).Close())
	_, err := hca.AllocPD()
	require.NoError(t, err)
	_, err = cm.Listen(t.Context(), "192.0.2.1:0", cm.WithDevice(hca))
	require.ErrorIs(t, err, cm.ErrNoRoute)
	require.ErrorIs(t, err, syscall.EADDRNOTAVAIL)
}

func TestNoDriver(t *testing.T) {
	_, err := cm.Listen(t.Context(), "127.0.0.1:0", cm.WithRegistry(new(registry.Registry)))
	require.ErrorIs(t, err, cm.ErrNoRoute)
	require.ErrorContains(t, err, "import drivers/rxe")
}

// withHardware adds a driver whose one device is hardware.
func withHardware(t *testing.T, open func(context.Context, string) (*registry.Device, error)) cm.Option {
	r := userspaceOnly(t)
	require.NoError(t, r.Register(registry.Driver{Name: "nic", Open: open, Devices: func(context.Context) ([]registry.Info, error) {
		return []registry.Info{{Name: "nic0", Hardware: true}}, nil
	}}))
	return cm.WithRegistry(r)
}

func TestBrokenHardwareIsNoReasonToFallBack(t *testing.T) {
	r := withHardware(t, func(context.Context, string) (*registry.Device, error) { return nil, syscall.EACCES })
	_, err := cm.Listen(t.Context(), ":0", r)
	require.ErrorIs(t, err, syscall.EACCES)
	listen(t, r) // loopback does not need it
}

// unfitHardware adds a device with one address. Its connection manager is missing, or
// else fails with failure.
func unfitHardware(t *testing.T, addr netip.Addr, failure error) cm.Option {
	backend, err := iface.Query(closing(registry.Open(t.Context(), "rxe:"))(t), verbsdriver.Def, iface.V(1, 0))
	require.NoError(t, err)
	t.Cleanup(backend.Release)
	table := *backend.Table
	table.QueryGIDs = func(verbsdriver.Handle, uint8) ([]verbs.GIDEntry, error) {
		return []verbs.GIDEntry{{GID: verbs.GIDFromAddr(addr), Type: verbs.GIDRoCEv2}}, nil
	}
	offers := []iface.Offer{verbsdriver.Def.Offer(iface.V(1, 0), &table)}
	if failure != nil {
		manager, err := iface.Query(closing(registry.Open(t.Context(), "rxe:"))(t), driver.Def, iface.V(1, 0))
		require.NoError(t, err)
		t.Cleanup(manager.Release)
		failing := *manager.Table
		failing.Listen = func(driver.ListenConfig) (driver.ID, error) { return driver.ID{}, failure }
		failing.Resolve = func(context.Context, driver.RouteConfig) (driver.ID, error) { return driver.ID{}, failure }
		offers = append(offers, driver.Def.Offer(iface.V(1, 0), &failing))
	}
	return withHardware(t, func(context.Context, string) (*registry.Device, error) {
		set := iface.NewSet(nil, offers...)
		return registry.NewDevice(registry.Info{}, set, set), nil
	})
}

func TestHardwareThatCannotConnectStopsOnlyItsOwnAddress(t *testing.T) {
	own := netip.MustParseAddr("192.0.2.77")
	for name, c := range map[string]struct {
		failure error
		told    string
	}{
		"no cm":        {nil, "modprobe rdma_ucm"},
		"a failing cm": {syscall.EACCES, syscall.EACCES.Error()},
	} {
		t.Run(name, func(t *testing.T) {
			r := unfitHardware(t, own, c.failure)
			ln := closing(cm.Listen(t.Context(), ":0", r))(t)
			connect(t, ln, fmt.Sprintf("127.0.0.1:%d", ln.Addr().Port()), r)
			closing(cm.OpenDevice(t.Context(), ":0", r))(t)

			// The userspace device is tried for another address, which the host lacks.
			_, err := cm.Listen(t.Context(), "192.0.2.78:0", r)
			require.ErrorIs(t, err, syscall.EADDRNOTAVAIL)

			_, err = cm.Listen(t.Context(), own.String()+":0", r)
			require.ErrorContains(t, err, c.told)
			require.NotErrorIs(t, err, syscall.EADDRNOTAVAIL)

			cm.FakeHostAddress(t, own)
			_, err = cm.Listen(t.Context(), ":0", r)
			require.ErrorContains(t, err, c.told, "a wildcard that would miss an address of the host")
		})
	}
}

func TestAWildcardHearsHardwareAndLoopback(t *testing.T) {
	const nicAddr = "127.0.0.77"
	r := withHardware(t, func(ctx context.Context, _ string) (*registry.Device, error) {
		dev, err := registry.Open(ctx, "rxe:")
		if err != nil {
			return nil, err
		}
		return registry.NewDevice(dev.Info(), iface.Filter(dev, driver.Def.Wrap(func(table *driver.Table) {
			inner := table.Listen
			table.Listen = func(config driver.ListenConfig) (driver.ID, error) {
				// Its own port space, as the kernel has, and one address.
				config.Protocol, config.Local = cm.ProtocolIBAL, netip.AddrPortFrom(netip.MustParseAddr(nicAddr), config.Local.Port())
				return inner(config)
			}
		})), dev), nil
	})
	ln := closing(cm.Listen(t.Context(), ":0", r))(t)
	_, viaNIC := connect(t, ln, ln.Addr().String(), cm.WithProtocol(cm.ProtocolIBAL))
	_, viaLoopback := connect(t, ln, fmt.Sprintf("127.0.0.1:%d", ln.Addr().Port()))
	assert.Same(t, ln.Context(), viaNIC.Context())
	assert.NotSame(t, ln.Context(), viaLoopback.Context())
}
