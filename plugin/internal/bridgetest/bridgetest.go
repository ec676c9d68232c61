// Package bridgetest joins the proxies and stubs of a device within one process,
// for tests.
package bridgetest

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/plugin/internal/crossing"
	"github.com/verbena/verbena/plugin/internal/value"
)

// Options describe the two programs.
type Options struct {
	// Old makes them both of version 1.0, of the protocol and of every interface.
	Old bool
	// Spy, if set, sees each call once it has returned.
	Spy func(method string, argument, result []byte)
}

// Join returns the device as a host would have it. Each of its interfaces must have
// a registered bridge.
func Join(t testing.TB, device iface.Provider, o Options) *iface.Set {
	codec := value.Codec{Exact: !o.Old}
	local := &crossing.Local{Codec: codec}
	life, end := context.WithCancelCause(context.Background())
	remote := &crossing.Remote{Codec: codec, Life: life, Remove: end}
	t.Cleanup(func() {
		end(iface.ErrRemoved)
		remote.Close()
		local.Close()
	})
	var stubs []crossing.Stub
	remote.Break = func(reason error) error {
		end(errors.Join(iface.ErrRemoved, reason))
		return context.Cause(life)
	}
	remote.Wait = func(ctx context.Context, r crossing.Request) ([]byte, error) {
		if life.Err() != nil {
			return nil, context.Cause(life)
		}
		result, err := stubs[r.Interface].Methods[r.Method](ctx, r.Body, r.Files)
		if o.Spy != nil {
			o.Spy(r.Method, r.Body, result)
		}
		if errors.Is(err, iface.ErrRemoved) {
			end(err)
		}
		return result, err
	}
	remote.Call = func(r crossing.Request) ([]byte, error) { return remote.Wait(life, r) }

	var offers []iface.Offer
	for i, header := range device.Interfaces() {
		b, found := crossing.Find(header.GUID, header.Version)
		require.True(t, found, header.Name)
		host := b.Version
		if o.Old {
			host = iface.V(host.Major(), 0)
		}
		stub, err := b.Stub(local, device, host)
		require.NoError(t, err)
		stubs = append(stubs, stub)
		offer, err := b.Proxy(remote, i, stub.Version, stub.Calls)
		require.NoError(t, err)
		offers = append(offers, offer)
	}
	return iface.NewSet(nil, offers...)
}
