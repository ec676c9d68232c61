package iface_test

import (
	"errors"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/iface"
	verbs "github.com/verbena/verbena/verbs/driver"
)

// Probe is the table that a call returns.
type Probe struct {
	Read  func() (int, error) `since:"1.0"`
	Blink func() (int, error) `since:"1.0,optional"`
	Peak  func() (int, error) `since:"1.1"`
	Plain func()
}

type heatedProbe struct {
	Probe
	Watts int
}

type probeTable struct {
	_    struct{}
	Open func(names ...string) (heatedProbe, error) `since:"1.0"`
}

var probeDef = iface.Define[probeTable](uuid.MustParse("0c6f1f0e-8f55-4b0c-8a55-0f0b7c1d2e33"), "probes", v11)

func openProbe(t *testing.T, version iface.Version, probe Probe) heatedProbe {
	set := iface.NewSet(nil, probeDef.Offer(version, &probeTable{
		Open: func(names ...string) (heatedProbe, error) { return heatedProbe{probe, len(names)}, nil },
	}))
	got, err := query(t, set, probeDef, v10).Table.Open("a", "b")
	require.NoError(t, err)
	require.Equal(t, 2, got.Watts)
	return got
}

func errorOf(_ int, err error) error { return err }

func TestReturnedTablesFollowTheVersion(t *testing.T) {
	whole := Probe{Read: give(1), Blink: give(2), Peak: give(3)}

	current := openProbe(t, v11, whole)
	assert.NoError(t, errors.Join(errorOf(current.Read()), errorOf(current.Blink()), errorOf(current.Peak())))
	assert.Nil(t, current.Plain, "a function with no tag is left alone")

	err := errorOf(openProbe(t, v10, whole).Peak())
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	assert.ErrorContains(t, err, "Probe.Peak needs version 1.1 and the driver has 1.0")

	empty := openProbe(t, v11, Probe{})
	assert.ErrorIs(t, errorOf(empty.Blink()), errors.ErrUnsupported)
	assert.NotErrorIs(t, errorOf(empty.Blink()), iface.ErrBadTable)
	assert.ErrorIs(t, errorOf(empty.Read()), iface.ErrBadTable)
}

func TestTagsOfReturnedTablesAreChecked(t *testing.T) {
	assert.PanicsWithValue(t, "iface: interface probes: call Probe.Peak is tagged 1.1, which is not part of version 1.0", func() {
		iface.Define[probeTable](guid, "probes", v10)
	})
}

func TestATableOfAnotherInterfaceKeepsItsOwnVersions(t *testing.T) {
	type direct struct {
		_        struct{}
		CreateCQ func() (verbs.CQ, error) `since:"3.0"`
	}
	v30 := iface.V(3, 0)
	d := iface.Define[direct](guid, "direct", v30)
	set := iface.NewSet(nil, d.Offer(v30, &direct{CreateCQ: give(verbs.CQ{Arm: func(bool) error { return nil }})}))
	cq, err := query(t, set, d, v30).Table.CreateCQ()
	require.NoError(t, err)
	assert.NoError(t, cq.Arm(false))
	assert.ErrorIs(t, errorOf(cq.Poll(nil)), errors.ErrUnsupported)
}

func TestAnAdapterChangesOnlyTheConsumersCopy(t *testing.T) {
	adapted := def.WithAdapter(func(t *table, offered iface.Version) { t.Read = give(int(offered.Minor()) + 10) })
	set := iface.NewSet(nil, def.Offer(v11, full()))
	for d, want := range map[*iface.Def[table]]int{&adapted: 11, &def: 1} {
		got, err := query(t, set, *d, v10).Table.Read()
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestExtendAddsAnInterfaceThatHoldsTheDevice(t *testing.T) {
	destroyed := false
	set := iface.NewSet(func() { destroyed = true }, def.Offer(v11, full()))
	device := iface.Extend(set, probeDef.Offer(v10, &probeTable{Open: func(...string) (heatedProbe, error) { return heatedProbe{}, nil }}))
	require.Len(t, device.Interfaces(), 2)
	query(t, device, def, v11).Release()

	_, err := iface.Query(device, probeDef, v11)
	assert.ErrorIs(t, err, iface.ErrVersion)
	_, err = device.QueryInterface(probeDef.GUID(), v20)
	assert.ErrorIs(t, err, iface.ErrVersion)
	_, err = device.QueryInterface(uuid.Max, v10)
	assert.ErrorIs(t, err, iface.ErrNoInterface)

	ref := query(t, device, probeDef, v10)
	require.NoError(t, set.Close())
	assert.False(t, destroyed)
	ref.Release()
	assert.True(t, destroyed)
	_, err = iface.Query(device, probeDef, v10)
	assert.ErrorIs(t, err, iface.ErrClosed)
}

func TestExtendReplacesOneMajorVersion(t *testing.T) {
	set := iface.NewSet(nil, def.Offer(v10, full()), def2.Offer(v20, &table2{Read: give("two")}))
	device := iface.Extend(set, def.Offer(v11, &table{Read: give(7), Peak: give(8)}))
	assert.Len(t, device.Interfaces(), 2)
	assert.Equal(t, v11, query(t, device, def, v10).Version)
	assert.Equal(t, v20, query(t, device, def2, v20).Version)

	set.Remove()
	_, err := iface.Query(device, def, v10)
	assert.ErrorIs(t, err, iface.ErrRemoved)
}
