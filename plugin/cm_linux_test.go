package plugin_test

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/plugin"
	verbsdriver "github.com/verbena/verbena/verbs/driver"
)

// tellKeepAlive runs in the plugin. It sends the peer the KeepAlive that it was given,
// as private data.
func tellKeepAlive(t *driver.Table) {
	telling := func(send func(verbsdriver.Handle, driver.Params) error) func(verbsdriver.Handle, driver.Params) error {
		return func(id verbsdriver.Handle, params driver.Params) error {
			params.PrivateData = []byte(params.KeepAlive.String())
			return send(id, params)
		}
	}
	t.Connect = telling(t.Connect)
	t.Accept = telling(t.Accept)
}

func TestKeepAliveAndEndsWithQPCross(t *testing.T) {
	dev := load(t, plugin.Options{}, binary(t, "telling")).open(t, "plugin:telling:rxe_user")
	ref := must(iface.Query(dev, driver.Def, iface.V(1, 0)))(t)
	defer ref.Release()
	table := ref.Table
	told := func(event driver.Event) string { return strings.TrimRight(string(event.Peer.PrivateData), "\x00") }

	local := netip.MustParseAddrPort("127.0.0.1:0")
	listener := must(table.Listen(driver.ListenConfig{Local: local, Protocol: driver.ProtocolTCP, Backlog: 1}))(t)
	dialer := must(table.Resolve(deadline(t), driver.RouteConfig{Remote: listener.Local, Protocol: driver.ProtocolTCP}))(t)
	assert.True(t, dialer.EndsWithQP)

	require.NoError(t, table.Connect(dialer.Handle, driver.Params{QPN: 2, KeepAlive: 7 * time.Second}))
	request := must(table.NextEvent(deadline(t), listener.Handle))(t)
	assert.Equal(t, "7s", told(request))
	assert.True(t, request.Request.EndsWithQP)

	require.NoError(t, table.Accept(request.Request.Handle, driver.Params{QPN: 3, KeepAlive: 9 * time.Second}))
	assert.Equal(t, "9s", told(must(table.NextEvent(deadline(t), dialer.Handle))(t)))
	for _, id := range []driver.ID{dialer, request.Request, listener} {
		assert.NoError(t, table.Close(id.Handle))
	}
}
