package run

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheFlagWinsOverTheVariableAndThatOverTheDefault(t *testing.T) {
	for _, c := range []struct{ flag, variable, want string }{
		{"", "", "rxe:"},
		{"", "rxe:loss=0.5", "rxe:loss=0.5"},
		{"rxe_user", "nonsense", "rxe_user"},
	} {
		t.Setenv(deviceVariable, c.variable)
		device, err := CheckDevice(t.Context(), c.flag)
		assert.NoError(t, err)
		assert.Equal(t, c.want, device)
	}
	t.Setenv(deviceVariable, "rxe:loss=2")
	_, err := CheckDevice(t.Context(), "")
	assert.ErrorContains(t, err, "$VERBENA_DEVICE")
}

func TestCheckingADeviceLeavesItsCaptureAlone(t *testing.T) {
	dir := t.TempDir()
	old := filepath.Join(dir, "old.pcap")
	require.NoError(t, os.WriteFile(old, []byte("packets"), 0o600))
	for _, name := range []string{"rxe:pcap=" + old, "rxe:rxe_user, pcap = " + old + ",mtu=1024", "rxe:pcap=" + dir + "/new.pcap"} {
		device, err := CheckDevice(t.Context(), name)
		assert.NoError(t, err)
		assert.Equal(t, name, device)
	}
	text, err := os.ReadFile(old)
	require.NoError(t, err)
	assert.Equal(t, "packets", string(text))
	assert.Equal(t, []string{"old.pcap"}, names(t, dir))

	_, err = CheckDevice(t.Context(), "rxe:pcap="+dir+"/absent/new.pcap")
	assert.ErrorContains(t, err, "cannot write")
}
