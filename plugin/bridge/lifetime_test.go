package bridge_test

import (
	"context"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/plugin/bridge"
	"github.com/verbena/verbena/plugin/internal/bridgetest"
)

type pump any

// The names of these calls mislead.
type pumps struct {
	_          struct{}
	Start      func() (pump, error)                                       `since:"1.0" destroy:"Retire"`
	CloseValve func(p any) error                                          `since:"1.0"`
	Route      func(p pump, pipes []string) error                         `since:"1.0"`
	Retire     func(ctx context.Context, p pump, drain bool) (int, error) `since:"1.0"`
}

var pumpsDef = iface.Define[pumps](uuid.MustParse("0c7e5a94-2b1d-4f68-9a37-d5e8b60f41c2"), "pumps", iface.V(1, 0))

func init() { bridge.Derive(pumpsDef) }

func startPump(t *testing.T, object pump) (*pumps, pump) {
	device := iface.NewSet(nil, pumpsDef.Offer(iface.V(1, 0), &pumps{
		Start:      func() (pump, error) { return object, nil },
		CloseValve: func(any) error { return nil },
		Route:      func(pump, []string) error { return nil },
		Retire:     func(context.Context, pump, bool) (int, error) { return 40, nil },
	}))
	ref, err := iface.Query(bridgetest.Join(t, device, bridgetest.Options{}), pumpsDef, iface.V(1, 0))
	require.NoError(t, err)
	p, err := ref.Table.Start()
	require.NoError(t, err)
	return ref.Table, p
}

func TestOnlyItsDestructorEndsAHandle(t *testing.T) {
	table, p := startPump(t, "bilge")
	require.NoError(t, table.CloseValve(p))
	assert.NoError(t, table.Route(p, nil))
}

func TestADestructorOfAnyNameEndsAHandle(t *testing.T) {
	table, p := startPump(t, "bilge")
	litres, err := table.Retire(t.Context(), p, true)
	require.NoError(t, err)
	assert.Equal(t, 40, litres)
	assert.ErrorIs(t, table.Route(p, nil), bridge.ErrHandle)
}

func TestTheBridgeDoesNotLookIntoAnObject(t *testing.T) {
	table, p := startPump(t, func() {})
	assert.NoError(t, table.Route(p, []string{"aft"}))
}

func TestDeriveRefusesAHandleThatWouldLeak(t *testing.T) {
	type misspelt struct {
		_    struct{}
		Call func() (any, error) `since:"1.0" destroy:"Relaese"`
	}
	type ambiguous struct {
		_    struct{}
		Call func() (any, error)           `since:"1.0" destroy:"Free"`
		Free func(parent, child any) error `since:"1.0"`
	}
	type halved struct {
		_    struct{}
		Call func() (any, fan, error) `since:"1.0" destroy:"Free"`
		Free func(any) error          `since:"1.0"`
	}
	assert.Contains(t, refusalOf[func() (any, error)](), `destroy:"Name"`)
	assert.Contains(t, refusalOf[func() ([]fan, error)](), `destroy:"Name"`)
	assert.Contains(t, refusalOfTable[misspelt](), `no call "Relaese"`)
	assert.Contains(t, refusalOfTable[ambiguous](), "and no other handle")
	assert.Contains(t, refusalOfTable[halved](), "2 in its results")
}
