//go:build ctools && linux

package cprograms

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPackagedDevinfo(t *testing.T) {
	t.Parallel()
	output := packaged("rxe:addr=127.0.0.77,port=0,mtu=2048", "ibv_devinfo -v").run(t)
	for _, line := range []string{
		`hca_id:\s+rxe_user`, `state:\s+PORT_ACTIVE \(4\)`, `active_mtu:\s+2048 \(4\)`, `link_layer:\s+Ethernet`,
		`atomic_cap:\s+ATOMIC_HCA \(1\)`, `\sXRC`, `GID\[  0\]:\s+::ffff:127.0.0.77, RoCE v2`, `GID\[  3\]:\s+::ffff:127.0.0.77, RoCE v2`,
	} {
		assert.Regexp(t, line+"\n", output)
	}
}

// Each side spins unless it has -e, and on a busy machine an exchange then takes a time slice.
const exchanges = 20

func TestPackagedPingpongs(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ device, line string }{
		{sharedMemory, "ibv_rc_pingpong -g 0 -c -s 65536"},
		{sharedMemory, "ibv_rc_pingpong -g 1 -c -e"},
		{sharedMemory, "ibv_rc_pingpong -g 3 -c -N -s 1"},
		{udp, "ibv_rc_pingpong -g 1 -c -s 65536"},
		{udp, "ibv_rc_pingpong -g 3 -c -e -N"},
		{udp, "ibv_uc_pingpong -g 0 -c -s 8193"},
		{udp, "ibv_uc_pingpong -g 1 -c -e"},
		{sharedMemory, "ibv_uc_pingpong -g 3 -c"},
		{udp, "ibv_ud_pingpong -g 0 -c -s 4096"},
		{udp, "ibv_ud_pingpong -g 1 -c -e"},
		{sharedMemory, "ibv_ud_pingpong -g 3 -c"},
		{sharedMemory, "ibv_srq_pingpong -g 0 -c -q 4"},
		{sharedMemory, "ibv_srq_pingpong -g 1 -c -q 4 -e"},
		{udp, "ibv_srq_pingpong -g 3 -c -q 4"},
	} {
		t.Run(c.line+" on "+c.device, func(t *testing.T) {
			t.Parallel()
			pingpong(t, c.device, c.line)
		})
	}
}

// pingpong runs both sides of one of rdma-core's examples, other than that for XRC.
func pingpong(t *testing.T, device, line string) {
	t.Helper()
	port := freePort(t)
	p := packaged(device, "%s -d rxe_user -n %d -p %s", line, exchanges, port)
	server, client := pair(t, p, listensOnTCP(port), p.to("127.0.0.1"))
	for _, output := range []string{server, client} {
		assert.Contains(t, output, fmt.Sprint(exchanges, " iters in "))
		assert.NotContains(t, output, "invalid data") // it says so, and exits with 0
	}
}

func TestPackagedXRCPingpong(t *testing.T) {
	t.Parallel()
	overEachPath(t, func(t *testing.T, device string) {
		for _, options := range []string{"-g 0", "-g 1 -e", "-g 3"} {
			port := freePort(t)
			p := packaged(device, "ibv_xsrq_pingpong %s -d rxe_user -n %d -p %s", options, exchanges, port)
			server, client := pair(t, p, listensOnTCP(port), p.to("127.0.0.1"))
			assert.Contains(t, server, "success\n", options)
			assert.Contains(t, client, "success\n", options)
		}
	})
}
