package rping_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/internal/rig/likeiwarp"
	"github.com/verbena/verbena/internal/tool/rping"
	"github.com/verbena/verbena/registry"
)

func TestPingsComeBackOnIWARP(t *testing.T) {
	t.Setenv("VERBENA_DEVICE", "")
	drivers := new(registry.Registry)
	require.NoError(t, drivers.Register(likeiwarp.Driver(rxe.Driver())))
	listener, err := cm.Listen(t.Context(), "127.0.0.1:0", cm.WithRegistry(drivers))
	require.NoError(t, err)
	defer listener.Close()
	served := make(chan error, 1)
	go func() {
		request, err := listener.Next(t.Context())
		if err == nil {
			_, err = rping.Serve(t.Context(), request, nil)
		}
		served <- err
	}()
	result, err := rping.Client(t.Context(), listener.Addr().String(), rping.Config{Count: 20, Size: 100, Validate: true}, cm.WithRegistry(drivers))
	require.NoError(t, err)
	assert.Equal(t, 20, result.Pings)
	assert.NoError(t, <-served)
}
