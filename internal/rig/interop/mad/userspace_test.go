//go:build lab && linux

package mad

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	_ "github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/internal/rig/interop/mad/testdata/pattern"
	"github.com/verbena/verbena/internal/rig/lab"
	"github.com/verbena/verbena/internal/tool/fabric"
	"github.com/verbena/verbena/mad"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

func TestUserspaceDeviceAndKernel(t *testing.T) {
	g := guest(t)
	for host, remote := range map[string]mad.GID{lab.HostIPv4.String(): g.IPv4.As16(), lab.HostIPv6.String(): g.IPv6.As16()} {
		t.Run(host, func(t *testing.T) {
			dev, err := registry.Open(t.Context(), "rxe:addr="+host)
			require.NoError(t, err)
			defer dev.Close()
			port, err := mad.Open(dev, 0, pattern.Options)
			require.NoError(t, err)
			defer port.Close()

			serve(t, agent(t), "umad:", "serve")
			require.NoError(t, pattern.Ask(t.Context(), port, mad.ToGID(remote), pattern.Sizes...))
			if remote.Addr().Is4() {
				return // the kernel can ask only over IPv6
			}
			require.NoError(t, pattern.Serve(port))
			g.Run(t, agent(t), "umad:", "ask", host)

			// The guest reads the host's counters, which stand still but for its queries.
			var report fabric.CounterReport
			out := g.Run(t, verbena(t), "fabric", "counters", "--gid", host, "--json", "--timeout", "30s")
			require.NoError(t, json.Unmarshal([]byte(out), &report))
			hca, err := verbs.Open(dev)
			require.NoError(t, err)
			defer hca.Close()
			own, err := hca.QueryCounters(1)
			require.NoError(t, err)
			assert.Greater(t, own["rx_bytes"], uint64(50_000))
			assert.Equal(t, own["rx_packets"], report.Ports[0].Counters["rcv_packets"])
			assert.Equal(t, own["rx_bytes"]/4, report.Ports[0].Counters["rcv_data"])
		})
	}
}
