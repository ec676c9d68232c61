package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/rig/sysfstest"
	"github.com/verbena/verbena/internal/tool/doctor"
)

func TestDoctorFailsOnADeviceThatCannotBeUsed(t *testing.T) {
	tree := sysfstest.RXE()
	tree.Delete("class/infiniband_verbs")
	tree.Delete("class/misc") // so that this machine's rdma_cm is left alone
	t.Setenv("SYSFS_PATH", sysfstest.Write(t, tree))

	text := runVerbena(t, "doctor")
	require.Equal(t, statusFailed, text.status)
	require.Contains(t, text.stdout, "remedy: run `modprobe ib_uverbs`")

	data := runVerbena(t, "doctor", "--json")
	require.Contains(t, data.stdout, `"format_version": 1`)
	report := decodeJSON[doctor.Report](t, data)
	require.Equal(t, 1, report.Version)
	require.Positive(t, report.Count(doctor.Fail))
}
