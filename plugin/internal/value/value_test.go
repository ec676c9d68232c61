package value

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"net"
	"net/netip"
	"reflect"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	current  = Codec{Exact: true}
	version1 = Codec{}
)

// rounded has a marshaler that loses data which is in plain sight.
type rounded float64

func (r rounded) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%.1f", float64(r)), nil }

func (r *rounded) UnmarshalText(text []byte) error {
	_, err := fmt.Sscan(string(text), (*float64)(r))
	return err
}

// oneWay has no unmarshaler.
type oneWay int

func (oneWay) MarshalText() ([]byte, error) { return []byte("some"), nil }

// redacted has a marshaler that loses data which is hidden.
type redacted struct{ secret string }

func (redacted) MarshalText() ([]byte, error) { return []byte("***"), nil }
func (*redacted) UnmarshalText([]byte) error  { return nil }

type inner struct{ Lane int }

type tagged struct {
	inner
	Skipped int       `json:"-"`
	List    []int     `json:"list,omitempty"`
	Zero    float64   `json:",omitempty"`
	Lane    int       // hides that of inner from JSON
	Text    string    `json:",string"`
	Time    time.Time `json:",omitzero"`
}

type stamped struct {
	time.Time // whose marshalers leave out the rest
	Count     int
}

type node struct{ Next *node }

// cross returns what arrives of a value.
func cross(c Codec, sent any) (got any, body []byte, err error) {
	from := reflect.New(reflect.TypeOf(sent))
	from.Elem().Set(reflect.ValueOf(sent))
	body, err = c.Encode(from.Interface())
	if err != nil {
		return nil, nil, err
	}
	to := reflect.New(reflect.TypeOf(sent))
	err = c.Decode(body, to.Interface())
	return to.Elem().Interface(), body, err
}

func TestWhatJSONCarriesStaysJSON(t *testing.T) {
	for _, sent := range []any{
		struct{}{}, uint64(math.MaxUint64), math.Copysign(0, -1), "<\uFFFD\\ufffd\x00\u2028>", []byte{}, []byte(nil), []int{}, map[string]uint64{"a": 1},
		netip.MustParseAddrPort("[fe80::1%eth0]:1"), big.NewInt(0), big.NewInt(-5), time.Unix(1, 2).UTC(), new(uint8),
		[]any{"a", 1.5, nil}, tagged{Lane: 1}, struct{ hidden int }{},
	} {
		for _, c := range []Codec{version1, current} {
			_, body, err := cross(c, sent)
			require.NoError(t, err, "%#v", sent)
			want, err := json.Marshal(sent)
			require.NoError(t, err)
			assert.Equal(t, string(want), string(body))
		}
	}
}

func TestWhatJSONChangesCrossesExactly(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	require.NoError(t, err)
	for name, sent := range map[string]any{
		"invalid UTF-8":       "AB\xff\xfe",
		"keys that collide":   map[string]int{"\xff": 1, "\xfe": 2},
		"keys of any type":    map[[2]bool]string{{true, false}: "a"},
		"infinity":            []float32{float32(math.Inf(-1))},
		"complex":             complex(1, math.Inf(1)),
		"integers in any":     []any{int64(1<<53 + 1), uint64(math.MaxUint64), 7, float32(0.1), []byte("a"), time.Second},
		"any in a map":        map[string]any{"a": map[string]any{"b": []string(nil)}},
		"a field that is out": tagged{Skipped: 1},
		"a hidden field":      tagged{inner: inner{Lane: 1}, Lane: 2},
		"a pointer to nil":    new([]int),
		"a lossy marshaler":   rounded(0.123),
		"half a marshaler":    oneWay(3),
		"a short IP":          net.IP{10, 0, 0, 1},
		"raw JSON":            json.RawMessage(`{ "a": 1 }`),
		"a location":          time.Date(2020, 7, 1, 0, 0, 0, 1, berlin),
		"a fixed zone":        time.Unix(0, 0).In(time.FixedZone("CET", 3601)),
		"a far year":          time.Date(12000, 1, 1, 0, 0, 0, 0, time.UTC),
		"an embedded time":    stamped{time.Unix(1, 0).UTC(), 2},
		"opaque beside text":  map[netip.Addr]string{netip.MustParseAddr("::ffff:1.2.3.4"): "\xff"},
		"a nil function":      struct{ F func() }{},
	} {
		t.Run(name, func(t *testing.T) {
			got, _, err := cross(current, sent)
			require.NoError(t, err)
			assert.Equal(t, sent, got)

			_, _, err = cross(version1, sent)
			assert.ErrorIs(t, err, errors.ErrUnsupported)
			assert.ErrorContains(t, err, "build both the host and the plugin")
		})
	}
}

func TestAnOmittedEmptyListLosesNoData(t *testing.T) {
	got, _, err := cross(current, tagged{List: []int{}})
	require.NoError(t, err)
	assert.Equal(t, tagged{List: []int{}}, got)

	got, _, err = cross(version1, tagged{List: []int{}})
	require.NoError(t, err)
	assert.Equal(t, tagged{}, got)
}

func TestFloatsKeepTheirBits(t *testing.T) {
	for _, bits := range []uint64{1 << 63, 0x7ff8000000000123, 0xfff0000000000000} {
		got, _, err := cross(current, tagged{Zero: math.Float64frombits(bits)})
		require.NoError(t, err)
		assert.Equal(t, bits, math.Float64bits(got.(tagged).Zero))
	}
}

func TestNowCrosses(t *testing.T) {
	now := time.Now()
	got, _, err := cross(current, now)
	require.NoError(t, err)
	assert.Equal(t, now.Round(0), got)

	got, _, err = cross(version1, now)
	if zone, offset := now.Zone(); offset != 0 || zone == "UTC" { // JSON turns GMT into UTC
		require.NoError(t, err)
		assert.True(t, now.Equal(got.(time.Time)))
	}
}

func TestRefusalsNameThePartAndTheRemedy(t *testing.T) {
	loop := new(node)
	loop.Next = loop
	type hiding struct{ count int }
	for want, sent := range map[string]any{
		`\[0\] .* field count of value.hiding is not exported; export it`: []hiding{{1}},
		`marshaler of value.redacted loses its field secret; mend`:        redacted{"a"},
		`\.Err .* holds a \*errors.errorString; .* as the call's error`:   struct{ Err error }{io.EOF},
		`\["a"\] .* holds a value.inner; declare it with a concrete type`: map[string]any{"a": inner{}},
		`\.Done .* chan int means nothing .* bridge.Handle`:               struct{ Done chan int }{make(chan int)},
		`contains itself`:            loop,
		`the key is not found again`: map[float64]int{math.NaN(): 1},
	} {
		for _, c := range []Codec{version1, current} {
			_, _, err := cross(c, sent)
			require.ErrorIs(t, err, ErrChanged, want)
			assert.Regexp(t, want, err.Error())
		}
	}
}

func TestTextThatVersion1HasMendedIsRefused(t *testing.T) {
	body, err := json.Marshal("a\\\xff")
	require.NoError(t, err)
	assert.ErrorIs(t, version1.Decode(body, new(string)), ErrChanged)
}

func TestStructsGrowInTheExactForm(t *testing.T) {
	type older struct {
		Text string `json:"name"`
		Gone int
	}
	type newer struct {
		Name  string `json:"name"`
		Added []int
	}
	body, err := current.Encode(&newer{Name: "\xff", Added: []int{1}})
	require.NoError(t, err)
	assert.Equal(t, `!{"Added":["1"],"name":"/w=="}`, string(body))
	var got older
	require.NoError(t, current.Decode(body, &got))
	assert.Equal(t, older{Text: "\xff"}, got)
}

func TestCheck(t *testing.T) {
	for _, good := range []any{tagged{}, node{}, netip.Addr{}, map[string][]any{}, new(big.Int)} {
		assert.NoError(t, Check(reflect.TypeOf(good)), "%T", good)
	}
	for _, bad := range []any{struct{ a int }{}, []func(){}, map[chan int]int{}, new(struct{ Err error })} {
		assert.ErrorIs(t, Check(reflect.TypeOf(bad)), ErrChanged, "%T", bad)
	}
}

// FuzzDecode checks that no body crashes its reader.
func FuzzDecode(f *testing.F) {
	type everything struct {
		Tagged  tagged
		Keys    map[any]*[2]complex64
		Address netip.Addr
		Text    fmt.Stringer
	}
	body, err := current.Encode(&everything{Keys: map[any]*[2]complex64{1: {}}, Text: time.Second})
	require.NoError(f, err)
	f.Add(body)
	f.Add([]byte(`!{"Keys":[["[]uint8",""],null]}`))
	f.Add([]byte(`!{"Text":["int","1"],"Address":{}}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		assert.NotPanics(t, func() { _ = current.Decode(body, new(everything)) })
	})
}
