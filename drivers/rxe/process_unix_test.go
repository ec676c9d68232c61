//go:build unix

package rxe_test

import (
	"bytes"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs"
)

func TestPeerThatDiesOrStopsInMidTransfer(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		for _, options := range []string{"path=udp", "path=auto"} {
			t.Run(signal.String()+"/"+options, func(t *testing.T) {
				t.Parallel()
				h := newHost(t, options, peerSize)
				qp := h.newQP(verbs.QPConfig{})
				p := startPeer(t, options, qp, greeting{}, verbs.WithACKTimeout(100*time.Millisecond))
				request := func(i int) verbs.SendWR {
					return verbs.SendWR{Op: []verbs.Opcode{verbs.OpWrite, verbs.OpRead}[i%2], SGL: []verbs.SGE{h.mr.SGE()}, Remote: p.Memory}
				}
				post(t, qp, request(0), request(1), request(2), request(3))
				var wc verbs.WC
				for i := 0; i < 1000; i++ {
					if wc = h.next(); wc.Err() != nil {
						require.Greater(t, i, 8, "failed before the signal: %v", qp.Err())
						break
					}
					if post(t, qp, request(i)); i == 8 {
						require.NoError(t, p.Signal(signal))
					}
				}
				assert.Equal(t, verbs.StatusRetryExceeded, wc.Status)
				require.NoError(t, qp.Close())
				require.NoError(t, h.mr.Close())
			})
		}
	}
}

func TestCloseDoesNotWaitForAStoppedPeer(t *testing.T) {
	onBothPaths(t, func(t *testing.T, options string) {
		h := newHost(t, options, peerSize)
		qp := h.newQP(verbs.QPConfig{})
		never := func(attr *verbs.QPAttr) { attr.Timeout = 0 }
		p := startPeer(t, options, qp, greeting{}, never)
		write := verbs.SendWR{Op: verbs.OpWrite, SGL: []verbs.SGE{h.mr.SGE()}, Remote: p.Memory}
		for range 8 {
			post(t, qp, write)
			succeeded(t, h.next())
		}
		post(t, qp, write, write, write, write, write, write, write, write)
		require.NoError(t, p.Signal(syscall.SIGSTOP))
		post(t, qp, write)
		require.NoError(t, h.mr.Close())
		require.NoError(t, h.Close())
	})
}

func TestNoPeerWritesToARegionAfterItsClose(t *testing.T) {
	onBothPaths(t, func(t *testing.T, options string) {
		for _, kind := range []string{"Register", "Alloc"} {
			h := newHost(t, options, peerSize)
			mr := h.mr
			if kind == "Register" {
				mr = must(h.pd.Register(make([]byte, peerSize), everyRight))
			}
			memory := mr.Bytes()
			p := startPeer(t, options, h.newQP(verbs.QPConfig{}), greeting{Memory: mr.Remote(), Flood: true})
			awaitCounter(t, h.Context, "rx_bytes", 4*peerSize)
			require.NoError(t, mr.Close())
			clear(memory)
			var status verbs.Status
			require.NoError(t, p.says.Decode(&status))
			assert.Equal(t, verbs.StatusRemoteAccess, status, kind)
			assert.True(t, bytes.Equal(make([]byte, peerSize), memory), kind)
		}
	})
}
