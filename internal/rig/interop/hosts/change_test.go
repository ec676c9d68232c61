//go:build lab && linux

package hosts

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/internal/rig/netns"
)

func TestAListenerLearnsThatItsAddressHasLeft(t *testing.T) {
	a, _ := netns.Pair(t, 1500)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var ln *cm.Listener
	var err error
	a.Do(func() { ln, err = cm.Listen(ctx, "192.0.2.1:7000") })
	require.NoError(t, err)
	defer ln.Close()
	go ln.Next(ctx) //nolint:errcheck // it only makes the listener look
	a.IP("address del 192.0.2.1/24 dev eth0")
	select {
	case <-ln.AddrChanged():
	case <-ctx.Done():
		t.Fatal("the listener was not told")
	}
}
