package perf

import (
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	cmdriver "github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/rig/likeiwarp"
	"github.com/verbena/verbena/internal/tool/rendezvous"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
)

func TestCMConnectsEveryQP(t *testing.T) {
	dials := 0
	hca := openHCA(t, cmdriver.Def.Wrap(func(table *cmdriver.Table) {
		connect := table.Connect
		table.Connect = func(id driver.Handle, params cmdriver.Params) error {
			dials++
			return connect(id, params)
		}
	}))
	conn, server := startServer(t.Context(), t)
	client := NewClient(t.Context(), hca, conn, rendezvous.Source{})
	_, err := client.Measure(Config{Test: SendBW, Size: 100, Iterations: 96, QPs: 3, Verify: true, CM: true})
	require.NoError(t, err)
	require.NoError(t, client.Close())
	_, err = server()
	require.NoError(t, err)
	assert.Equal(t, 3, dials)
}

func openIWARP(t *testing.T, wrappers ...iface.Wrapper) *verbs.Context {
	device, err := registry.Open(t.Context(), "rxe:")
	require.NoError(t, err)
	defer device.Close()
	hca, err := verbs.Open(iface.Filter(likeiwarp.Filter(device), wrappers...))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, hca.Close()) })
	return hca
}

// measureOnce runs one test, and returns the errors of both ends.
func measureOnce(t *testing.T, clientHCA, serverHCA *verbs.Context, config Config) (clientErr, serverErr error) {
	ours, theirs := net.Pipe()
	served := make(chan error, 1)
	go func() { served <- Serve(t.Context(), serverHCA, theirs, rendezvous.Source{}, func(Result) {}) }()
	client := NewClient(t.Context(), clientHCA, ours, rendezvous.Source{})
	_, clientErr = client.Measure(config)
	require.NoError(t, client.Close())
	return clientErr, <-served
}

func TestIWARPAtOneEndOnlyIsNamedAtBoth(t *testing.T) {
	iwarp, roce := openIWARP(t), openHCA(t)
	for _, ends := range [][2]*verbs.Context{{roce, iwarp}, {iwarp, roce}} {
		clientErr, serverErr := measureOnce(t, ends[0], ends[1], Config{Test: SendBW, Size: 8, Iterations: 96})
		require.ErrorContains(t, clientErr, "only one of the two devices is iWARP")
		require.ErrorContains(t, serverErr, "only one of the two devices is iWARP")
	}
}

func TestAServerOfSendsOnIWARPOpensNoMemory(t *testing.T) {
	server := openIWARP(t, driver.Def.Wrap(func(table *driver.Table) {
		register := table.RegisterMR
		table.RegisterMR = func(pd driver.Handle, config driver.MRConfig) (driver.MR, error) {
			assert.Zero(t, config.Access&(verbs.RemoteWrite|verbs.RemoteRead))
			return register(pd, config)
		}
	}))
	clientErr, serverErr := measureOnce(t, openIWARP(t), server, Config{Test: SendBW, Size: 8, Iterations: 96, Depth: 8})
	require.NoError(t, clientErr)
	require.NoError(t, serverErr)
}

func TestEveryTestOfIWARPRunsWithoutAsking(t *testing.T) {
	hca := openIWARP(t)
	ours, theirs := net.Pipe()
	served := make(chan error, 1)
	go func() { served <- Serve(t.Context(), hca, theirs, rendezvous.Source{}, func(Result) {}) }()
	client := NewClient(t.Context(), hca, ours, rendezvous.Source{})
	for _, test := range Tests {
		configs := []Config{{Size: 8}, {Size: 2051, Verify: true}}
		if !test.IsLatency() { // far more messages than the server has receives
			configs = append(configs, Config{Size: 100, Verify: true, QPs: 3, Depth: 8, Batch: 2, Events: true})
		}
		for _, c := range configs {
			if test != AtomicLat {
				c.Test = test
				c.Iterations = 192
				_, err := client.Measure(c)
				require.NoError(t, err, "%+v", c)
			}
		}
	}
	require.NoError(t, client.Close())
	require.NoError(t, <-served)
}
