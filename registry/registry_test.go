package registry

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/iface"
)

// fake is a driver whose devices are named for the spec that opened them.
type fake struct {
	infos            []Info
	listErr, openErr error
	opened           int
}

func (f *fake) driver(name string) Driver {
	return Driver{
		Name:    name,
		Devices: func(context.Context) ([]Info, error) { return f.infos, f.listErr },
		Open: func(_ context.Context, spec string) (*Device, error) {
			if f.openErr != nil {
				return nil, f.openErr
			}
			f.opened++
			set := iface.NewSet(func() { f.opened-- })
			return NewDevice(Info{Name: spec}, set, set), nil
		},
	}
}

type host struct {
	Registry
	native, generic, soft fake
}

func newHost(t testing.TB) *host {
	t.Setenv(envDevice, "")
	h := &host{
		native:  fake{infos: []Info{{Name: "hca1", Hardware: true, Rank: 9}, {Name: "hca0", Hardware: true, Rank: 9}}},
		generic: fake{infos: []Info{{Name: "hca0", Hardware: true, Rank: 1}, {Name: "efa0", Hardware: true, Rank: 1}, {Name: "sim", Hardware: true, Rank: -1}}},
		soft:    fake{infos: []Info{{Name: "user", Rank: 100}}},
	}
	require.NoError(t, errors.Join(h.Register(h.soft.driver("soft")), h.Register(h.native.driver("native")), h.Register(h.generic.driver("generic"))))
	return h
}

func fullNames(infos []Info) (names []string) {
	for _, info := range infos {
		names = append(names, info.FullName())
	}
	return names
}

func TestDevicesAreListedBestFirst(t *testing.T) {
	h := newHost(t)
	infos, err := h.Devices(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"native:hca0", "native:hca1", "generic:efa0", "generic:hca0", "soft:user", "generic:sim"}, fullNames(infos))

	h.generic = fake{listErr: fs.ErrPermission}
	infos, err = h.Devices(t.Context())
	assert.ErrorIs(t, err, fs.ErrPermission)
	assert.ErrorContains(t, err, "generic")
	assert.Len(t, infos, 3)
}

func TestOpen(t *testing.T) {
	usual := func(*host) {}
	noHardware := func(h *host) { h.native.infos, h.generic.infos = nil, h.generic.infos[2:] }
	forbidden := func(h *host) { h.native.openErr = fs.ErrPermission }
	unlisted := func(h *host) { noHardware(h); h.native.listErr = fs.ErrPermission }
	for _, c := range []struct {
		host      func(*host)
		env, name string
		want      string // the device, or a part of the error
		err       error
	}{
		{usual, "", "", "native:hca0", nil},
		{usual, "", "hardware", "native:hca0", nil},
		{usual, "", " hca0\r\n", "native:hca0", nil},
		{usual, "", "efa0", "generic:efa0", nil},
		{usual, "", "sim", "generic:sim", nil},
		{usual, "", "generic:hca0", "generic:hca0", nil},
		{usual, "", "soft", "soft:", nil},
		{usual, "", "soft:addr=::1", "soft:addr=::1", nil},
		{usual, "user", "", "soft:user", nil},
		{usual, "user", "hca1", "native:hca1", nil},
		{usual, "hca7", "", "(from $VERBENA_DEVICE)", ErrNoDevice},
		{usual, "", "hca7", "the devices are native:hca0, native:hca1", ErrNoDevice},
		{usual, "", "other:hca0", "the drivers are generic, native, soft", ErrNoDevice},
		{usual, "", ":", `no driver ""`, ErrNoDevice},
		{usual, "", "soft:" + strings.Repeat("x", maxNameLen), "the limit is 8192", ErrBadName},
		{noHardware, "", "", "soft:user", nil},
		{noHardware, "", "hardware", "soft:user", ErrNoDevice},
		{noHardware, "hardware", "", "soft:user", ErrNoDevice},
		{forbidden, "", "", "native:hca0", fs.ErrPermission},
		{forbidden, "", "hca0", "native:hca0", fs.ErrPermission},
		{unlisted, "", "", "native", fs.ErrPermission},
		{unlisted, "", "user", "soft:user", nil},
	} {
		h := newHost(t)
		c.host(h)
		t.Setenv(envDevice, c.env)
		dev, err := h.Open(t.Context(), c.name)
		require.ErrorIs(t, err, c.err, "%.20q", c.name)
		if err != nil {
			assert.ErrorContains(t, err, c.want)
		} else {
			assert.Equal(t, c.want, dev.String())
			assert.NoError(t, errors.Join(dev.Close(), dev.Close()))
		}
		assert.Zero(t, h.native.opened|h.generic.opened|h.soft.opened)
	}
}

func TestOpenWithNothingToOpen(t *testing.T) {
	var r Registry
	_, err := r.Open(t.Context(), "x")
	assert.ErrorIs(t, err, ErrNoDevice)
	assert.ErrorContains(t, err, "import one")

	d := new(fake).driver("empty")
	d.Open = func(context.Context, string) (*Device, error) { return nil, nil }
	require.NoError(t, r.Register(d))
	_, err = r.Open(t.Context(), "empty:")
	assert.ErrorContains(t, err, "neither a device nor an error")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = r.Open(ctx, "empty:")
	assert.ErrorIs(t, err, context.Canceled)
}

func TestRegister(t *testing.T) {
	h := newHost(t)
	for _, name := range []string{"", "hardware", "a:b", "a b", "soft"} {
		assert.Error(t, h.Register(h.soft.driver(name)), name)
	}
	assert.ErrorContains(t, h.Register(Driver{Name: "bare"}), "Devices and Open")
	assert.Panics(t, func() { Register(Driver{}) })

	_, err := h.Open(t.Context(), "user")
	require.NoError(t, err)
	h.Unregister("soft")
	assert.Equal(t, 1, h.soft.opened)
	_, err = h.Open(t.Context(), "user")
	assert.ErrorIs(t, err, ErrNoDevice)
}

func TestWatch(t *testing.T) {
	h := newHost(t)
	h.generic.infos, h.soft.infos = nil, nil
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var seen []string
		for change, err := range h.Watch(ctx) {
			switch {
			case err != nil:
				seen = append(seen, "error")
			case change.Removed:
				seen = append(seen, "-"+change.Device.Name)
			default:
				seen = append(seen, "+"+change.Device.Name)
			}
			switch seen[len(seen)-1] {
			case "+hca1":
				h.native = fake{listErr: fs.ErrPermission}
			case "error":
				h.soft.infos = []Info{{Name: "user"}}
			case "+user":
				h.native = fake{infos: []Info{{Name: "hca0"}}}
			case "-hca1":
				cancel()
			}
		}
		assert.Equal(t, []string{"+hca0", "+hca1", "error", "+user", "-hca1"}, seen)
	})
}

func TestParseSpec(t *testing.T) {
	device, options, err := ParseSpec(" dev , a = 1=2 ,,b=", "a", "b")
	require.NoError(t, err)
	assert.Equal(t, "dev", device)
	assert.Equal(t, map[string]string{"a": "1=2", "b": ""}, options)
	for spec, text := range map[string]string{"c=1": "the options are a, b", "a=1,a=1": "twice", "a=1,dev": "not key=value", "=": "unknown option"} {
		_, _, err := ParseSpec(spec, "a", "b")
		assert.ErrorIs(t, err, ErrBadName)
		assert.ErrorContains(t, err, text)
	}
	_, _, err = ParseSpec("dev,a=1")
	assert.ErrorContains(t, err, "takes none")
}

// The drivers here are fakes, so no name reaches a file or a socket.
func FuzzName(f *testing.F) {
	for _, seed := range []string{"", "hca0", "generic:hca0", "soft:user, addr=::1,port=1", "soft:=,", "\xff:"} {
		f.Add(seed)
	}
	h := newHost(f)
	f.Fuzz(func(t *testing.T, name string) {
		dev, err := h.Open(t.Context(), name)
		if err != nil {
			require.True(t, errors.Is(err, ErrNoDevice) || errors.Is(err, ErrBadName), err)
			return
		}
		defer dev.Close()
		device, options, err := ParseSpec(dev.Info().Name, "addr", "port")
		if err != nil {
			require.ErrorIs(t, err, ErrBadName)
			return
		}
		spec := device
		for _, key := range slices.Sorted(maps.Keys(options)) {
			spec += "," + key + "=" + options[key]
		}
		deviceAgain, optionsAgain, err := ParseSpec(spec, "addr", "port")
		require.NoError(t, err)
		require.Equal(t, []any{device, options}, []any{deviceAgain, optionsAgain})
	})
}
