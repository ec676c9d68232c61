package memlock_test

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/kernel/uverbs/memlock"
	"github.com/verbena/verbena/internal/rig/sysfstest"
)

func TestRead(t *testing.T) {
	tree := sysfstest.Tree{
		"self/limits":  "Max open files  1024  4096  files\nMax locked memory         65536                unlimited            bytes",
		"self/status":  "VmLck:\t 4 kB\nVmPin:\t      12 kB\nCapEff:\t0000000000004000",
		"self/uid_map": "         0          0 4294967295",
	}
	state, err := memlock.Read(sysfstest.Write(t, tree))
	require.NoError(t, err)
	require.Equal(t, memlock.State{Limit: 65536, HardLimit: memlock.Unlimited, Pinned: 12288, Exempt: true}, state)

	tree["self/uid_map"] = "0 1000 1"
	state, err = memlock.Read(sysfstest.Write(t, tree))
	require.NoError(t, err)
	require.False(t, state.Exempt, "root in a user namespace is not exempt")
}

func TestExplainBlamesTheLimitOnlyWhereItCanBeTheCause(t *testing.T) {
	low := memlock.State{Limit: 8 << 20, HardLimit: 8 << 20, Pinned: 4 << 20}
	for name, c := range map[string]struct {
		state   memlock.State
		errno   syscall.Errno
		request uint64
		want    []string
	}{
		"over the limit": {low, syscall.ENOMEM, 5 << 20, []string{"pinning 5242880 bytes (5 MiB)", "8388608 bytes (8 MiB)", "4 MiB", "ulimit -l", "CAP_IPC_LOCK"}},
		"a limit of 0":   {memlock.State{}, syscall.EPERM, 100, []string{"pinning 100 bytes", "is 0 bytes"}},
		"unknown size":   {low, syscall.ENOMEM, 0, []string{"8 MiB", "ulimit -l"}},
		"fits":           {low, syscall.ENOMEM, 1 << 20, nil},
		"exempt":         {memlock.State{Exempt: true}, syscall.ENOMEM, 1 << 20, nil},
		"unlimited":      {memlock.State{Limit: memlock.Unlimited}, syscall.ENOMEM, 0, nil},
		"other EPERM":    {low, syscall.EPERM, 5 << 20, nil},
	} {
		t.Run(name, func(t *testing.T) {
			err := c.state.Explain(c.errno, c.request)
			require.ErrorIs(t, err, c.errno)
			for _, want := range c.want {
				require.ErrorContains(t, err, want)
			}
			if c.want == nil {
				require.Equal(t, c.errno.Error(), err.Error())
			}
		})
	}
}

func FuzzRead(f *testing.F) {
	f.Add("Max locked memory 65536 unlimited bytes", "VmPin:\t12 kB\nCapEff:\t4000")
	f.Add("Max locked memory", "VmPin:\nCapEff: -1")
	f.Fuzz(func(t *testing.T, limits, status string) {
		state, err := memlock.Read(sysfstest.Write(t, sysfstest.Tree{"self/limits": limits, "self/status": status, "self/uid_map": "0 1000 1"}))
		require.NoError(t, err)
		require.False(t, state.Exempt)
	})
}
