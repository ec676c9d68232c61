package conformance_test

import (
	"context"
	"regexp"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/conformance"
	"github.com/verbena/verbena/registry"
)

// listen serves the userspace device on loopback, until stop or the test's end.
func listen(t *testing.T, o conformance.ServeOptions) (address string, stop func()) {
	ln, err := conformance.Listen(t.Context(), "127.0.0.1:0")
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { assert.NoError(t, conformance.Serve(ctx, ln, conformance.Named("rxe:"), o)) })
	stop = func() { cancel(); wg.Wait() }
	t.Cleanup(stop)
	return ln.Addr().String(), stop
}

// oneTwoEnded selects the first case that has two ends.
func oneTwoEnded() *regexp.Regexp {
	cases := conformance.Cases()
	return regexp.MustCompile("^" + cases[slices.IndexFunc(cases, func(c conformance.Case) bool { return c.TwoEnded })].ID + "$")
}

func TestAListenerLendsOnlyWhatItWasTold(t *testing.T) {
	var opened []string
	others := new(registry.Registry)
	require.NoError(t, others.Register(registry.Driver{
		Name:    "other",
		Devices: func(context.Context) ([]registry.Info, error) { return []registry.Info{{Name: "o0"}}, nil },
		Open: func(ctx context.Context, spec string) (*registry.Device, error) {
			opened = append(opened, spec)
			return registry.Open(ctx, "rxe:")
		},
	}))
	infos, err := others.Devices(t.Context())
	require.NoError(t, err)
	address, stop := listen(t, conformance.ServeOptions{Others: infos, Registry: others})
	run := func(device string) (*conformance.Report, error) {
		return conformance.Run(t.Context(), conformance.Named("rxe:"), conformance.Options{Match: oneTwoEnded(), Peer: address, PeerDevice: device})
	}

	for device, driver := range map[string]string{"": "rxe", "rxe:": "rxe", "o0": "other", "other:o0": "other"} {
		r, err := run(device)
		require.NoError(t, err, device)
		assert.Equal(t, driver, r.Peer.Driver)
		assert.Equal(t, map[conformance.Role]conformance.Status{"requester": "passed", "responder": "passed"}, r.Cases[0].Roles, r.Cases[0].Message)
	}
	for _, device := range []string{"o1", "other:o0,pcap=file", "rxe:path=udp"} {
		_, err := run(device)
		assert.ErrorContains(t, err, "does not lend device")
	}
	stop()
	assert.Equal(t, []string{"o0"}, opened)
}

func TestALostPeerEndsTheRun(t *testing.T) {
	address, stop := listen(t, conformance.ServeOptions{})
	o := conformance.Options{Match: oneTwoEnded(), Peer: address}
	s, err := conformance.Start(t.Context(), conformance.Named("rxe:"), o)
	require.NoError(t, err)
	stop()
	_, err = s.Run(t.Context(), o.Cases()[0].ID)
	assert.ErrorContains(t, err, "reaching the peer")
	assert.False(t, s.Finish(t.Context()).OK)
}
