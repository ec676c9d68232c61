package rxe_test

import (
	"bytes"
	"runtime"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs"
)

func TestWhoeverSeesAnAtomicWriteSeesTheWritesBeforeIt(t *testing.T) {
	const size = 64 << 10
	for _, options := range []string{"path=auto", "path=udp", "loss=0.05,seed=1"} {
		t.Run(options, func(t *testing.T) {
			from, to := newHost(t, options, size), newHost(t, options, size+8)
			qp := from.newQP(verbs.QPConfig{})
			connect(t, qp, to.newQP(verbs.QPConfig{}))
			flag := (*atomic.Uint64)(unsafe.Pointer(&to.mr.Bytes()[size]))
			ctx := limited(t)
			for round := uint64(1); round <= 20; round++ {
				data := scramble(from.mr.Bytes(), byte(round))
				post(t, qp,
					verbs.SendWR{Op: verbs.OpWrite, Flags: verbs.Unsignaled, SGL: []verbs.SGE{from.mr.SGE()}, Remote: to.mr.Remote()},
					verbs.SendWR{Op: verbs.OpAtomicWrite, Operand: round, Remote: to.mr.Remote().Slice(size, 8)})
				for flag.Load() != round {
					require.NoError(t, ctx.Err())
					runtime.Gosched()
				}
				require.True(t, bytes.Equal(data, to.mr.Bytes()[:size]), "round %d", round)
				succeeded(t, from.next())
			}
		})
	}
}
