package cm_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/cm/driver"
	verbsdriver "github.com/verbena/verbena/verbs/driver"
)

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

func TestAnAddressChangeIsToldAndEndsNothing(t *testing.T) {
	var told sync.Map // each ID's first event is the change
	hca := openContext(t, "rxe:", driver.Def.Wrap(func(table *driver.Table) {
		next := table.NextEvent
		table.NextEvent = func(ctx context.Context, id verbsdriver.Handle) (driver.Event, error) {
			if _, again := told.LoadOrStore(id, true); !again {
				return driver.Event{Type: driver.EventAddrChange}, nil
			}
			return next(ctx, id)
		}
	}))
	ln := listen(t, cm.WithDevice(hca))
	client, server := connect(t, ln, ln.Addr().String())
	require.True(t, isClosed(ln.AddrChanged()))
	require.True(t, isClosed(server.AddrChanged()))
	require.False(t, isClosed(client.AddrChanged()), "it is on another device")
	ping(t, client, server)

	wildcard := closing(cm.Listen(t.Context(), ":0", cm.WithDevice(hca)))(t)
	connect(t, wildcard, wildcard.Addr().String())
	require.False(t, isClosed(wildcard.AddrChanged()))
}
