package iface_test

import (
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/iface"
)

type table struct {
	_     struct{}
	Read  func() (int, error) `since:"1.0"`
	Blink func() error        `since:"1.0,optional"`
	Peak  func() (int, error) `since:"1.1"`
}

// oldTable is table as it was before 1.1.
type oldTable struct {
	_    struct{}
	Read func() (int, error) `since:"1.0"`
}

type table2 struct {
	_    struct{}
	Read func() (string, error) `since:"2.0"`
}

var (
	guid          = uuid.MustParse("7a1b3c52-0d4e-4f6a-9b8c-1d2e3f405162")
	v10, v11, v20 = iface.V(1, 0), iface.V(1, 1), iface.V(2, 0)
	def           = iface.Define[table](guid, "gauge", v11)
	oldDef        = iface.Define[oldTable](guid, "gauge", v10)
	def2          = iface.Define[table2](guid, "gauge", v20)
)

func give[T any](value T) func() (T, error) { return func() (T, error) { return value, nil } }

func full() *table { return &table{Read: give(1), Peak: give(2)} }

func query[T any](t *testing.T, p iface.Provider, d iface.Def[T], want iface.Version) *iface.Ref[T] {
	t.Helper()
	ref, err := iface.Query(p, d, want)
	require.NoError(t, err)
	return ref
}

func TestNegotiation(t *testing.T) {
	for _, c := range []struct {
		offered, want iface.Version
		err           error
		text          string
	}{
		{v10, v10, nil, ""},
		{v11, v10, nil, ""},
		{iface.V(1, 255), v11, nil, ""},
		{v10, v11, iface.ErrVersion, "1.1 is needed and the device offers 1.0"},
		{v20, v10, iface.ErrVersion, "the device offers 2.0"},
		{iface.V(0, 9), v10, iface.ErrVersion, "the device offers 0.9"},
		{iface.V(1, 2), iface.V(1, 2), iface.ErrVersion, "this build defines version 1.1"},
		{v20, v20, iface.ErrVersion, "this build defines version 1.1"},
	} {
		ref, err := iface.Query(iface.NewSet(nil, def.Offer(c.offered, full())), def, c.want)
		require.ErrorIs(t, err, c.err, c)
		if err != nil {
			assert.ErrorContains(t, err, c.text)
			assert.NotErrorIs(t, err, iface.ErrNoInterface)
		} else {
			assert.Equal(t, c.offered, ref.Version)
		}
	}
}

func TestUnknownGUIDAndNoProvider(t *testing.T) {
	for _, p := range []iface.Provider{iface.NewSet(nil), nil, (*iface.Set)(nil)} {
		_, err := iface.Query(p, def, v10)
		assert.ErrorIs(t, err, iface.ErrNoInterface)
		assert.NotErrorIs(t, err, iface.ErrVersion)
	}
}

func TestTwoMajorsAtOnce(t *testing.T) {
	set := iface.NewSet(nil, def.Offer(v10, full()), def2.Offer(v20, &table2{Read: give("two")}))
	n, _ := query(t, set, def, v10).Table.Read()
	s, _ := query(t, set, def2, v20).Table.Read()
	assert.Equal(t, []any{1, "two"}, []any{n, s})
	_, err := set.QueryInterface(guid, iface.V(3, 0))
	assert.ErrorContains(t, err, "offers 1.0, 2.0")

	listed, err := json.Marshal(set.Interfaces())
	require.NoError(t, err)
	entry := `{"name":"gauge","guid":"` + guid.String() + `","version":`
	assert.JSONEq(t, `[`+entry+`"1.0"},`+entry+`"2.0"}]`, string(listed))
}

func TestCallsThatTheDriverLacks(t *testing.T) {
	for name, offer := range map[string]iface.Offer{
		"a call beyond the stated version": def.Offer(v10, full()),
		"a driver built before 1.1":        oldDef.Offer(v10, &oldTable{Read: give(1)}),
	} {
		ref := query(t, iface.NewSet(nil, offer), def, v10)
		_, err := ref.Table.Peak()
		assert.ErrorIs(t, err, errors.ErrUnsupported, name)
		assert.ErrorContains(t, err, "gauge.Peak needs version 1.1 and the driver has 1.0")
		assert.ErrorIs(t, ref.Table.Blink(), errors.ErrUnsupported)
		assert.Equal(t, []bool{true, false, false}, []bool{ref.Has("Read"), ref.Has("Blink"), ref.Has("Peak")})
	}
}

// rogue answers every query alike.
type rogue struct {
	iface.Provider
	answer iface.Interface
}

func (r rogue) QueryInterface(uuid.UUID, iface.Version) (iface.Interface, error) {
	return r.answer, nil
}

func TestABadAnswerIsRefusedAndReleased(t *testing.T) {
	for _, c := range []struct {
		guid    uuid.UUID
		version iface.Version
		table   any
		text    string
	}{
		{guid, v10, &table{}, "lacks Read"},
		{guid, v11, &table{Read: give(1)}, "lacks Peak, which is required since 1.1"},
		{guid, v11, &oldTable{Read: give(1)}, "lacks Peak"},
		{guid, v10, &table2{Read: give("")}, "call Read"},
		{guid, v10, &struct{ Read int }{}, "call Read"},
		{guid, v10, nil, "not a struct"},
		{guid, v10, (*table)(nil), "not a struct"},
		{guid, v20, full(), "version 2.0"},
		{uuid.Nil, v10, full(), uuid.Nil.String()},
	} {
		released := 0
		p := rogue{answer: iface.Interface{Header: iface.Header{GUID: c.guid, Version: c.version}, Table: c.table, Release: func() { released++ }}}
		for _, p := range []iface.Provider{p, iface.Filter(p, def.Wrap(func(*table) {}))} {
			_, err := iface.Query(p, def, v10)
			assert.ErrorIs(t, err, iface.ErrBadTable)
			assert.ErrorContains(t, err, c.text)
		}
		assert.Equal(t, 2, released, c.text)
	}
}

func refused[T any](t *testing.T, text string) {
	t.Helper()
	defer func() { assert.Contains(t, recover(), text) }()
	iface.Define[T](guid, "gauge", v11)
}

func TestDefineRefusesATableThatCannotGrow(t *testing.T) {
	refused[int](t, "not a struct")
	refused[struct {
		F func() `since:"1.0"`
	}](t, "unkeyed")
	refused[struct{ _, N int }](t, "N is not a function")
	refused[struct{ _, F func() }](t, "F needs a tag")
	refused[struct {
		_, F func() `since:"1.0,maybe"`
	}](t, "F needs a tag")
	refused[struct {
		_, F func() `since:"1.2"`
	}](t, "not part of version 1.1")
}

func TestTheLastReferenceEndsTheDevice(t *testing.T) {
	destroyed := 0
	set := iface.NewSet(func() { destroyed++ }, def.Offer(v11, full()))
	first := query(t, set, def, v10)
	require.NoError(t, errors.Join(set.Close(), set.Close()))
	second := query(t, set, def, v10)
	first.Release()
	first.Release()
	assert.Zero(t, destroyed)
	second.Release()
	assert.Equal(t, 1, destroyed)
	_, err := iface.Query(set, def, v10)
	assert.ErrorIs(t, err, iface.ErrClosed)
}

func TestQueriesRaceWithClose(t *testing.T) {
	for range 200 {
		var destroyed atomic.Int32
		set := iface.NewSet(func() { destroyed.Add(1) }, def.Offer(v11, full()))
		var all sync.WaitGroup
		for range 3 {
			all.Go(func() {
				if ref, err := iface.Query(set, def, v10); err == nil {
					assert.Zero(t, destroyed.Load())
					ref.Release()
				} else {
					assert.ErrorIs(t, err, iface.ErrClosed)
				}
			})
			all.Go(func() { assert.NoError(t, set.Close()) })
		}
		all.Wait()
		require.EqualValues(t, 1, destroyed.Load())
	}
}

func TestRemoval(t *testing.T) {
	destroyed := false
	set := iface.NewSet(func() { destroyed = true }, def.Offer(v11, full()))
	ref := query(t, set, def, v10)
	set.Remove()
	_, err := iface.Query(set, def, v10)
	assert.ErrorIs(t, err, iface.ErrRemoved)
	require.NoError(t, set.Close())
	assert.False(t, destroyed)
	ref.Release()
	assert.True(t, destroyed)
}

func TestFilters(t *testing.T) {
	digit := func(d int) iface.Wrapper {
		return def.Wrap(func(t *table) {
			inner := t.Read
			t.Read = func() (int, error) { n, err := inner(); return 10*n + d, err }
			t.Blink = func() error { return nil }
		})
	}
	set := iface.NewSet(nil, def.Offer(v11, full()), def2.Offer(v20, &table2{Read: give("two")}))
	filtered := iface.Filter(iface.Filter(set, digit(2), digit(3)), digit(4))

	ref := query(t, filtered, def, v10)
	n, _ := ref.Table.Read()
	assert.Equal(t, 1234, n)
	assert.False(t, ref.Has("Blink"), "a filter cannot invent a call")
	n, _ = query(t, set, def, v10).Table.Read()
	assert.Equal(t, 1, n, "the driver's table is untouched")
	s, _ := query(t, filtered, def2, v20).Table.Read()
	assert.Equal(t, "two", s)
	assert.Equal(t, set.Interfaces(), filtered.Interfaces())
	_, err := filtered.QueryInterface(uuid.Nil, v10)
	assert.ErrorIs(t, err, iface.ErrNoInterface)
}

func TestVersionText(t *testing.T) {
	var v iface.Version
	require.NoError(t, v.UnmarshalText([]byte("2.255")))
	assert.EqualValues(t, 0x02ff, v)
	for _, bad := range []string{"", "1", "1.", "1.256", "-1.0", "1.0.0", "v1.0"} {
		assert.ErrorContains(t, v.UnmarshalText([]byte(bad)), "MAJOR.MINOR", bad)
	}
}

func FuzzVersion(f *testing.F) {
	f.Add("1.0")
	f.Add("255.256")
	f.Fuzz(func(t *testing.T, text string) {
		var v, again iface.Version
		if v.UnmarshalText([]byte(text)) == nil {
			require.NoError(t, again.UnmarshalText([]byte(v.String())))
			require.Equal(t, v, again)
		}
	})
}
