package perf

import (
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	cmdriver "github.com/verbena/verbena/cm/driver"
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

func TestEveryTestOfIWARPRunsWithoutAsking(t *testing.T) {
	device, err := registry.Open(t.Context(), "rxe:")
	require.NoError(t, err)
	defer device.Close()
	hca, err := verbs.Open(likeiwarp.Filter(device))
	require.NoError(t, err)
	defer hca.Close()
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
