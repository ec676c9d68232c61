package registry

import (
	"context"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCandidates(t *testing.T) {
	r := new(Registry)
	open := func(context.Context, string) (*Device, error) { return nil, ErrNoDevice }
	require.NoError(t, r.Register(Driver{Name: "hw", Open: open, Devices: func(context.Context) ([]Info, error) {
		return []Info{{Name: "a", Hardware: true}, {Name: "b", Hardware: true, Rank: 1}, {Name: "c", Hardware: true, Rank: -1}}, nil
	}}))
	require.NoError(t, r.Register(Driver{
		Name: "soft", Open: open,
		Devices:    func(context.Context) ([]Info, error) { return []Info{{Name: "s"}}, nil },
		ForAddress: func(local, _ netip.Addr) (string, bool) { return "addr=" + local.String(), true },
	}))
	for _, c := range []struct {
		env, local string
		want       []string
	}{
		{"", "192.0.2.1", []string{"hw:b", "hw:a", "soft:addr=192.0.2.1"}},
		{"", "127.0.0.1", []string{"soft:addr=127.0.0.1"}},
		{"hardware", "127.0.0.1", []string{"hw:b", "hw:a"}},
		{" a ", "127.0.0.1", []string{"hw:a"}},
	} {
		t.Setenv(envDevice, c.env)
		infos, err := r.Candidates(t.Context(), netip.MustParseAddr(c.local), netip.Addr{})
		require.NoError(t, err)
		var names []string
		for _, info := range infos {
			names = append(names, info.FullName())
		}
		assert.Equal(t, c.want, names, c)
	}
	t.Setenv(envDevice, "nothing")
	_, err := r.Candidates(t.Context(), netip.IPv6Loopback(), netip.Addr{})
	assert.ErrorIs(t, err, ErrNoDevice)
}
