package doctor_test

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/tool/doctor"
)

func TestTheReceiveLimitIsThisHosts(t *testing.T) {
	got := doctor.Local(nil).ReceiveLimit
	require.Positive(t, got)
	// Some kernels show the file only in the first network namespace.
	if text, err := os.ReadFile("/proc/sys/net/core/rmem_max"); err == nil {
		want, err := strconv.Atoi(strings.TrimSpace(string(text)))
		require.NoError(t, err)
		require.Equal(t, min(want, 4<<20), got)
	}
}
