package bridge_test

import (
	"errors"
	"sync"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/plugin/bridge"
	"github.com/verbena/verbena/plugin/internal/bridgetest"
)

type reading struct {
	_       struct{}
	_       [0]func()
	mu      sync.Mutex
	cached  *int
	Celsius float64
	Alarms  []string `json:",omitempty"`
}

type mirror struct {
	_    struct{}
	Echo func(*reading) (*reading, error) `since:"1.0"`
}

var mirrorDef = iface.Define[mirror](uuid.MustParse("b41f7d20-6c3e-4a85-8e19-72d0c9a5f3b6"), "mirror", iface.V(1, 0))

func init() {
	const echo bridge.Method[*reading, *reading] = "Echo"
	proxy := func(c *bridge.Client) (*mirror, error) {
		return &mirror{Echo: func(r *reading) (*reading, error) { return echo.Call(c, r) }}, nil
	}
	bridge.Register(mirrorDef, proxy, func(s *bridge.Server, table *mirror) error {
		echo.Serve(s, func(_ *bridge.Call, r *reading) (*reading, error) { return table.Echo(r) })
		return nil
	})
}

func TestAMethodIsRefusedOnlyIfDataIsLost(t *testing.T) {
	for _, old := range []bool{false, true} {
		device := iface.NewSet(nil, mirrorDef.Offer(iface.V(1, 0), &mirror{Echo: func(r *reading) (*reading, error) {
			r.mu.Lock()
			defer r.mu.Unlock()
			return r, nil
		}}))
		ref, err := iface.Query(bridgetest.Join(t, device, bridgetest.Options{Old: old}), mirrorDef, iface.V(1, 0))
		require.NoError(t, err)

		got, err := ref.Table.Echo(&reading{Celsius: 60, Alarms: []string{}})
		require.NoError(t, err, "old: %v", old)
		assert.EqualValues(t, 60, got.Celsius)
		assert.Equal(t, old, got.Alarms == nil, "only an old program cannot tell empty from nil")

		_, err = ref.Table.Echo(&reading{cached: new(int)})
		assert.ErrorIs(t, err, errors.ErrUnsupported)
		assert.ErrorContains(t, err, "the field cached")
	}
}
