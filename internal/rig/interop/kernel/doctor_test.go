//go:build lab && linux

package kernel_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/rig/lab"
	"github.com/verbena/verbena/internal/tool/doctor"
)

// checkDoctor breaks the guest in one way after another, and mends it by
// running the very command that the doctor prescribes.
func checkDoctor(t *testing.T, g *lab.Guest) {
	troubles := func(t *testing.T, before string) (found []doctor.Finding, status int) {
		cmd := lab.Shell(before + "exec " + staticVerbena(t) + " doctor --json")
		cmd.PlainUser = true
		p := g.Start(t, cmd)
		status = p.Status(t)
		var report doctor.Report
		require.NoError(t, json.Unmarshal([]byte(p.Stdout()), &report), p.Stderr())
		for _, f := range report.Findings {
			if f.Status != doctor.OK {
				found = append(found, f)
			}
		}
		return found, status
	}
	requireHealthy := func(t *testing.T) {
		found, status := troubles(t, "")
		require.Empty(t, found)
		require.Zero(t, status)
	}
	requireHealthy(t)

	found, status := troubles(t, "ulimit -l 64; ")
	require.Len(t, found, 1)
	require.Contains(t, found[0].Message, "65536 bytes")
	require.Zero(t, status)

	// What the kernel's device does not mind hinders the userspace one.
	found, _ = troubles(t, "export VERBENA_DEVICE=rxe:; ")
	require.Contains(t, fmt.Sprint(found), "0.0.0.0:4791 warn is held by the kernel's rdma_rxe")
	require.Contains(t, fmt.Sprint(found), "net.core.rmem_max warn is 212992 bytes")

	for _, c := range []struct{ check, spoil string }{
		{"node", "chmod 600 /dev/infiniband/uverbs0"},
		{"port", "ip link set eth0 down; until grep -q DOWN /sys/class/infiniband/rxe0/ports/1/state; do sleep 0.1; done"},
	} {
		g.Sh(t, c.spoil)
		found, status := troubles(t, "")
		require.Equal(t, 1, status)
		require.Equal(t, c.check, found[0].Check)
		g.Sh(t, regexp.MustCompile("`(.*?)`").FindStringSubmatch(found[0].Remedy)[1])
		g.Sh(t, "until grep -q ACTIVE /sys/class/infiniband/rxe0/ports/1/state && ! grep -q '^[0:]*$' /sys/class/infiniband/rxe0/ports/1/gids/1; do sleep 0.1; done")
		requireHealthy(t)
	}
}
