//go:build linux && (amd64 || arm64)

package mlx_test

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/drivers/mlx/internal/model"
	"github.com/verbena/verbena/internal/kernel/uverbs/memlock"
	"github.com/verbena/verbena/verbs"
)

// checkMemlockOfACQ asks for a CQ that RLIMIT_MEMLOCK has no room for. Only an
// adapter pins its queues, so the lab's rdma_rxe cannot show this.
func checkMemlockOfACQ(t *testing.T, device string, words ...string) {
	state := must(memlock.Read("/proc"))
	limit := min(64<<10, state.HardLimit)
	if !onModel(t, model.Config{MaxPinned: int(max(limit, 1))}) {
		return
	}
	hca := openVerbs(t, device)
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: limit, Max: state.HardLimit}))
	if state.Exempt {
		const nobody = 65534
		user := syscall.Geteuid()
		require.NoError(t, syscall.Seteuid(nobody)) // which takes CAP_IPC_LOCK away
		defer func() { require.NoError(t, syscall.Seteuid(user)) }()
	}
	_, err := hca.CreateCQ(verbs.CQConfig{Depth: 4095})
	require.ErrorIs(t, err, verbs.ErrLimit)
	for _, want := range append(words, "RLIMIT_MEMLOCK", "is "+memlock.Size(limit), "ulimit -l") {
		assert.ErrorContains(t, err, want)
	}
}

func TestACQBeyondMemlockNamesTheLimitTheRequestAndTheRemedy(t *testing.T) {
	checkMemlockOfACQ(t, deviceName, "pinning 262144 bytes")
}
