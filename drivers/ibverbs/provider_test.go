//go:build ibverbs && linux && cgo

package ibverbs

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/kernel/sysfs"
	"github.com/verbena/verbena/internal/kernel/uverbs"
	"github.com/verbena/verbena/internal/rig/sysfstest"
	"github.com/verbena/verbena/verbs/driver"
)

func TestHabitsOfProviders(t *testing.T) {
	provider := filepath.Join(t.TempDir(), "provider")
	out, err := exec.CommandContext(t.Context(), "cc", "-o", provider, "testdata/provider.c", "-libverbs").CombinedOutput()
	require.NoError(t, err, "%s", out)

	full := strings.Repeat("1 accepted, errno 12\n", 3)
	for habit, c := range map[string]struct{ scenario, want string }{
		"an unbind's region is read": {"unbind", "1 accepted, errno 0\n"},
		"full is ENOMEM":             {"refuse 12 0", full},
		"full is its negative":       {"refuse -12 0", full},
		"full is a bare -1":          {"refuse -1 0", full},
		"-1 comes with an errno":     {"refuse -1 22", strings.Repeat("1 accepted, errno 22\n", 3)},
		"XDR has a field of its own": {"speed 256", "256\n"},
		"which may be left empty":    {"speed 0", "128\n"},
	} {
		out, err := exec.CommandContext(t.Context(), provider, strings.Fields(c.scenario)...).CombinedOutput()
		assert.NoError(t, err, habit)
		assert.Equal(t, c.want, string(out), habit)
	}
}

func TestASuccessHasNoVendorErrorOfAnEarlierFailure(t *testing.T) {
	var wc driver.WC
	c := &slices.Grow(new(completionQueue).scratch, 1)[:1][0] // a test cannot name C's types
	c.status, c.vendor_err = uint32(driver.StatusFlushed), 0xf9
	convert(&wc, c)
	assert.EqualValues(t, 0xf9, wc.VendorErr)
	c.status = uint32(driver.StatusSuccess)
	convert(&wc, c)
	assert.Zero(t, wc.VendorErr)
}

func TestADeviceWithOnlyUDHasOnlySends(t *testing.T) {
	var attr driver.DeviceAttr
	efa := &device{Device: new(uverbs.Device), abilities: abilities{features: driver.FeatureUD}}
	efa.describe(&attr)
	assert.Equal(t, driver.Opcodes(driver.OpSend, driver.OpSendImm), attr.Opcodes)
}

func TestAProviderIsKnownByItsLibraryOrElseByTheKernel(t *testing.T) {
	found, err := sysfs.Devices(sysfstest.Write(t, sysfstest.RXE()))
	require.NoError(t, err)
	rxe, unknown := &device{Device: &uverbs.Device{Device: found[0]}}, &device{Device: new(uverbs.Device)}
	assert.Equal(t, providers["mlx5"], unknown.habitsOf("/opt/ofed-5.8/lib/libmlx5.so.1"))
	assert.Equal(t, providers["bnxt_re"], unknown.habitsOf("libbnxt_re-rdmav34.so"))
	assert.Equal(t, providers["rxe"], rxe.habitsOf("./linked-statically"))
	assert.Zero(t, unknown.habitsOf("libacme-rdmav65.so"))
}
