package bridge_test

import (
	"context"
	"errors"
	"testing"
	"unsafe"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/plugin/bridge"
	"github.com/verbena/verbena/plugin/internal/bridgetest"
)

type fan struct {
	_      struct{}
	Handle any
	RPM    int
}

type fans struct {
	_        struct{}
	OpenFans func(names ...string) ([]fan, error)                   `since:"1.0" destroy:"CloseFan"`
	Couple   func(first any, others []any, spare *fan) (int, error) `since:"1.0"`
	Freeze   func(fan any) error                                    `since:"1.0"`
	CloseFan func(fan any) error                                    `since:"1.0"`
	Log      func(into []byte) (int, error)                         `since:"1.0"`
	Await    func(ctx context.Context) error                        `since:"1.1"`
}

var fansDef = iface.Define[fans](uuid.MustParse("5d0b3c1e-77a4-4f39-b0c6-91e2a8d4f653"), "fans", iface.V(1, 1))

func init() { bridge.Derive(fansDef) }

func joinFans(t *testing.T, o bridgetest.Options, table fans) *iface.Ref[fans] {
	table.OpenFans = func(names ...string) (list []fan, err error) {
		for i, name := range names {
			list = append(list, fan{Handle: name, RPM: i})
		}
		return list, nil
	}
	if table.Freeze == nil {
		table.Freeze = func(any) error { return nil }
	}
	if table.Couple == nil {
		table.Couple = func(any, []any, *fan) (int, error) { return 0, nil }
	}
	table.CloseFan = func(any) error { return nil }
	table.Log = func(into []byte) (int, error) { return copy(into, "whirr"), nil }
	table.Await = func(ctx context.Context) error { return ctx.Err() }
	ref, err := iface.Query(bridgetest.Join(t, iface.NewSet(nil, fansDef.Offer(iface.V(1, 1), &table)), o), fansDef, iface.V(1, 0))
	require.NoError(t, err)
	return ref
}

func TestDerivedHandles(t *testing.T) {
	var got []any
	table := joinFans(t, bridgetest.Options{}, fans{Couple: func(first any, others []any, spare *fan) (int, error) {
		got = []any{first, others, spare}
		return 7, errors.ErrUnsupported
	}}).Table
	list, err := table.OpenFans("left", "right")
	require.NoError(t, err)
	left, right := list[0].Handle, list[1].Handle

	n, err := table.Couple(left, []any{right, nil}, &list[1])
	assert.Equal(t, 7, n, "a result crosses beside an error")
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	assert.Equal(t, []any{"left", []any{"right", nil}, &fan{Handle: "right", RPM: 1}}, got)

	assert.ErrorContains(t, table.Freeze("left"), "a string did not come from this plugin's device")
	require.NoError(t, table.Freeze(left))
	require.NoError(t, table.CloseFan(left), "Freeze is no destructor")
	assert.ErrorIs(t, table.Freeze(left), bridge.ErrHandle)
}

func TestDerivedDestructorOutlastsTheDevice(t *testing.T) {
	table := joinFans(t, bridgetest.Options{}, fans{Freeze: func(any) error { return iface.ErrRemoved }}).Table
	list, err := table.OpenFans("left")
	require.NoError(t, err)
	require.ErrorIs(t, table.Freeze(list[0].Handle), iface.ErrRemoved)
	assert.NoError(t, table.CloseFan(list[0].Handle))
}

func TestWritingToAnArgumentIsRefused(t *testing.T) {
	_, err := joinFans(t, bridgetest.Options{}, fans{}).Table.Log(make([]byte, 8))
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	assert.ErrorContains(t, err, "return the data as a result")
}

func TestDerivedCallOfALaterVersion(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	assert.ErrorIs(t, joinFans(t, bridgetest.Options{}, fans{}).Table.Await(ended), context.Canceled)

	old := joinFans(t, bridgetest.Options{Old: true}, fans{})
	assert.Equal(t, iface.V(1, 0), old.Version)
	assert.ErrorIs(t, old.Table.Await(ended), errors.ErrUnsupported)
}

type oneCall[F any] struct {
	_    struct{}
	Call F `since:"1.0"`
}

func refusalOf[F any]() any { return refusalOfTable[oneCall[F]]() }

func refusalOfTable[T any]() (refusal any) {
	defer func() { refusal = recover() }()
	bridge.Derive(iface.Define[T](uuid.Nil, "odd", iface.V(1, 0)))
	return nil
}

func TestDeriveRefusesWhatCannotCross(t *testing.T) {
	type hiding struct{ count int }
	type queue struct{ Poll func() int }
	type tree struct {
		Handle   any
		Children []tree
	}
	_ = hiding{}.count
	for want, refusal := range map[string]any{
		"last result is not an error":        refusalOf[func() int](),
		"count of bridge_test.hiding is not": refusalOf[func([]hiding) error](),
		".Poll would not cross":              refusalOf[func() (queue, error)](),
		"unsafe.Pointer means nothing":       refusalOf[func(unsafe.Pointer) error](),
		"what a context.Context holds":       refusalOf[func(int, context.Context) error](),
		"every any is a handle":              refusalOf[func(map[string]any) error](),
		"contains itself":                    refusalOf[func() (tree, error)](),
	} {
		assert.Contains(t, refusal, "odd.Call cannot be derived", want)
		assert.Contains(t, refusal, want)
	}
}
