package rxe_test

import (
	"bytes"
	"fmt"
	"net"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/verbstest"
)

func TestEveryOpcodeAroundEveryMTU(t *testing.T) {
	onBothPaths(t, func(t *testing.T, options string) {
		for mtu := 256; mtu <= 4096; mtu *= 2 {
			p := verbstest.Config{Options: fmt.Sprintf("%s,mtu=%d", options, mtu), Size: 16 << 10}.NewPair(t)
			for _, op := range []verbs.Opcode{verbs.OpSend, verbs.OpSendImm, verbs.OpWrite, verbs.OpWriteImm, verbs.OpRead} {
				for _, size := range []int{0, 1, 2, 3, 4, 5, 6, 7, mtu - 1, mtu, mtu + 1, 3*mtu - 1, 3 * mtu} {
					moveAndCompare(t, p, op, size)
				}
			}
		}
	})
}

// moveAndCompare checks every byte of both regions after one request.
func moveAndCompare(t *testing.T, p *verbstest.Pair, op verbs.Opcode, size int) {
	t.Helper()
	const here, there = 3, 5
	a, b := scramble(p.A.MR.Bytes(), byte(size)), scramble(p.B.MR.Bytes(), ^byte(size))
	wantA, wantB := bytes.Clone(a), bytes.Clone(b)
	if op == verbs.OpRead {
		copy(wantA[here:], b[there:][:size])
	} else {
		copy(wantB[there:], a[here:][:size])
	}
	consumes := op != verbs.OpWrite && op != verbs.OpRead
	if consumes {
		expect(t, p.B.QP, p.B.MR.Slice(there, size))
	}
	post(t, p.A.QP, verbs.SendWR{Op: op, SGL: []verbs.SGE{p.A.MR.Slice(here, size)}, Remote: p.B.MR.Remote().Slice(there, size)})
	succeeded(t, p.A.Next())
	if consumes {
		require.EqualValues(t, size, succeeded(t, p.B.Next()).Len)
	}
	require.True(t, bytes.Equal(wantA, a) && bytes.Equal(wantB, b), "%v of %d bytes", op, size)
}

func TestPeerReadsAMebibyteWithADescriptorThatWasSent(t *testing.T) {
	onBothPaths(t, func(t *testing.T, options string) {
		p := verbstest.Config{Options: options}.NewPair(t)
		descriptor := must(p.A.MR.Remote().MarshalBinary())
		scramble(p.A.MR.Bytes(), 1)
		expect(t, p.B.QP, p.B.MR.SGE())
		post(t, p.A.QP, verbs.SendWR{Op: verbs.OpSend, Inline: descriptor})
		var remote verbs.RemoteBuffer
		require.NoError(t, remote.UnmarshalBinary(p.B.MR.Bytes()[:succeeded(t, p.B.Next()).Len]))
		post(t, p.B.QP, verbs.SendWR{Op: verbs.OpRead, SGL: []verbs.SGE{p.B.MR.SGE()}, Remote: remote})
		require.EqualValues(t, 1<<20, succeeded(t, p.B.Next()).Len)
		assert.True(t, bytes.Equal(p.A.MR.Bytes(), p.B.MR.Bytes()))
	})
}

func TestEmptyWriteNeedsNoKeyAndTakesOnePSN(t *testing.T) {
	onBothPaths(t, func(t *testing.T, options string) {
		p := verbstest.Config{Options: options, QP: verbs.QPConfig{PSN: new(uint32(10))}}.NewPair(t)
		post(t, p.A.QP, verbs.SendWR{Op: verbs.OpWrite})
		succeeded(t, p.A.Next())
		exchange(t, p)
		assert.EqualValues(t, 12, must(p.B.QP.Query()).RecvPSN)
	})
}

func TestLossAcrossThePSNWrap(t *testing.T) {
	onBothPaths(t, func(t *testing.T, options string) {
		p := verbstest.Config{Options: options, QP: verbs.QPConfig{PSN: new(uint32(0xfffffe))}}.NewPair(t)
		for i := range 6 {
			expect(t, p.B.QP, p.B.MR.Slice(i, 1))
		}
		p.B.DropNext(3)
		for i := range 5 {
			post(t, p.A.QP, verbs.SendWR{ID: uint64(i), Op: verbs.OpSend, Inline: []byte{'a' + byte(i)}})
		}
		for i := range 5 {
			assert.EqualValues(t, i, succeeded(t, p.A.Next()).ID)
			succeeded(t, p.B.Next())
		}
		assert.Equal(t, "abcde\x00", string(p.B.MR.Bytes()[:6]))
		assert.EqualValues(t, 3, must(p.B.QP.Query()).RecvPSN)
		assert.EqualValues(t, 3, counter(p.B.Context, "drop_injected"))
	})
}

func TestUnreachablePeerIsExplained(t *testing.T) {
	onBothPaths(t, func(t *testing.T, options string) {
		p := verbstest.Config{
			Options: options, QP: verbs.QPConfig{PSN: new(uint32(0x123456))},
			Connect: []verbs.ConnectOption{verbs.WithACKTimeout(time.Millisecond), verbs.WithRetries(3)},
		}.NewPair(t)
		p.Partition()
		post(t, p.A.QP, verbs.SendWR{ID: 0, Op: verbs.OpSend}, verbs.SendWR{ID: 1, Op: verbs.OpSend}, verbs.SendWR{ID: 2, Op: verbs.OpSend})
		for id, want := range []verbs.Status{verbs.StatusRetryExceeded, verbs.StatusFlushed, verbs.StatusFlushed} {
			wc := p.A.Next()
			assert.Equal(t, want, wc.Status)
			assert.EqualValues(t, id, wc.ID)
		}
		var cause *verbs.QPError
		require.ErrorAs(t, p.A.QP.Err(), &cause)
		assert.Equal(t, p.A.QP.Endpoint().GID, cause.LocalGID)
		assert.Equal(t, p.B.QP.Endpoint().GID, cause.RemoteGID)
		assert.Equal(t, new(uint32(0x123456)), cause.PSN)
		assert.Equal(t, 3, cause.Retries)
	})
}

func TestRNRTimerZeroIsTheLongestWait(t *testing.T) {
	p := verbstest.Config{Connect: []verbs.ConnectOption{func(attr *verbs.QPAttr) { attr.RNRTimer = 0 }}}.NewPair(t)
	start := time.Now()
	post(t, p.A.QP, verbs.SendWR{Op: verbs.OpSend})
	awaitCounter(t, p.A.Context, "rnr_naks_received", 1)
	expect(t, p.B.QP)
	succeeded(t, p.A.Next())
	assert.GreaterOrEqual(t, time.Since(start), 655360*time.Microsecond)
	assert.Positive(t, counter(p.B.Context, "rnr_naks_sent"))
}

func TestIPv6(t *testing.T) {
	probe, err := net.ListenPacket("udp6", "[::1]:0")
	if err != nil {
		t.Skipf("this host has no IPv6 loopback: %v", err)
	}
	require.NoError(t, probe.Close())
	onBothPaths(t, func(t *testing.T, options string) {
		p := verbstest.Config{Options: options + ",addr=::1,port=0"}.NewPair(t)
		for _, op := range []verbs.Opcode{verbs.OpSend, verbs.OpWrite, verbs.OpRead} {
			moveAndCompare(t, p, op, 200_001)
		}
		assert.Zero(t, counter(p.B.Context, "drop_bad_icrc"))
		assert.Zero(t, must(p.A.Context.QueryDevice()).MaxMulticastGroups, "loopback carries no IPv6 multicast")
	})
}

func TestSixteenSendersIntoASmallSocketBuffer(t *testing.T) {
	const senders, size, rounds = 16, 256 << 10, 4
	sink := newHost(t, "path=udp,rcvbuf=212992", senders*size)
	var sources []*host
	var qps []*verbs.QP
	for i := range senders {
		source := newHost(t, "path=udp", size) // and so it takes the sink's buffer to be large
		scramble(source.mr.Bytes(), byte(i))
		sources, qps = append(sources, source), append(qps, source.newQP(verbs.QPConfig{}))
		connect(t, qps[i], sink.newQP(verbs.QPConfig{}))
	}
	for range rounds {
		for i, source := range sources {
			post(t, qps[i], verbs.SendWR{Op: verbs.OpWrite, SGL: []verbs.SGE{source.mr.SGE()}, Remote: sink.mr.Remote().Slice(i*size, size)})
		}
	}
	for i, source := range sources {
		for range rounds {
			succeeded(t, source.next())
		}
		require.True(t, bytes.Equal(source.mr.Bytes(), sink.mr.Bytes()[i*size:][:size]), "sender %d", i)
	}
	t.Logf("the socket dropped %d datagrams", counter(sink.Context, "drop_socket_overflow"))
}

func TestPathIsChosenByItself(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has the shared-memory path")
	}
	onBothPaths(t, func(t *testing.T, options string) {
		p := verbstest.Config{Options: options}.NewPair(t)
		exchange(t, p)
		shared := options == "path=auto"
		require.Equal(t, shared, counter(p.B.Context, "shm_frames_received") > 0)
		// The first long message has the peer map the region, and later ones are lent.
		for i := 0; i < 2 || shared && counter(p.A.Context, "shm_payloads_lent") == 0; i++ {
			require.Less(t, i, 1000, "no payload was lent")
			moveAndCompare(t, p, verbs.OpWrite, 500_000)
		}
		require.Equal(t, shared, counter(p.A.Context, "shm_payloads_lent") > 0)
	})
}
