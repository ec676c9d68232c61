//go:build lab && linux

package rxe_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/rig/lab"
	"github.com/verbena/verbena/verbs"
)

// tiny covers every amount of padding twice. The ICRC includes the pad, and the
// kernel silently drops a packet whose ICRC it does not agree with.
var tiny = []int{0, 1, 2, 3, 4, 5, 6, 7}

var random = rand.NewChaCha8([32]byte{})

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = random.Read(b) // never fails
	return b
}

// succeeds waits for a completion, which must be a success of op.
func succeeds(t *testing.T, s side, op verbs.WCOpcode, what ...any) verbs.WC {
	t.Helper()
	wc := s.complete()
	require.NoError(t, wc.Err(), what...)
	require.Equal(t, op, wc.Op, what...)
	return wc
}

// transfer moves size random bytes with op, between odd addresses, and checks
// the completions, the bytes, and that their neighbours stay as they were.
func transfer(t *testing.T, from, to side, kind verbs.QPType, op verbs.Opcode, size int) {
	t.Helper()
	const sourceAt, targetAt, margin = 3, 4093, 16
	what := fmt.Sprint(op, " of ", size, " bytes")
	source, target, header := from, to, 0
	localAt, remoteAt := sourceAt, targetAt
	if op == verbs.OpRead {
		source, target, localAt, remoteAt = to, from, targetAt, sourceAt
	}
	if kind == verbs.UD {
		header = verbs.GRHLen
	}
	data, guard := randomBytes(size), randomBytes(margin)
	source.store(sourceAt, data)
	target.store(targetAt-header-margin, guard)
	target.store(targetAt+size, guard)

	wr := verbs.SendWR{Op: op, Remote: to.region().Slice(remoteAt, size)}
	hasImm := op == verbs.OpSendImm || op == verbs.OpWriteImm
	if hasImm {
		wr.Imm = uint32(random.Uint64())
	}
	receives := hasImm || op == verbs.OpSend
	if receives {
		to.receive(targetAt-header, header+size+margin)
	}
	from.post(localAt, size, wr)
	succeeds(t, from, op.Completion(), what)
	if receives {
		want := verbs.WCRecv
		if op == verbs.OpWriteImm {
			want = verbs.WCRecvWriteImm
		}
		wc := succeeds(t, to, want, what)
		assert.Equal(t, header+size, int(wc.Len), what)
		if assert.Equal(t, hasImm, wc.Flags&verbs.WCWithImm != 0, what); hasImm {
			assert.Equal(t, wr.Imm, wc.Imm, what)
		}
		if kind == verbs.UD {
			assert.Equal(t, from.endpoint().QPN, wc.SrcQPN, what)
		}
	}
	got := target.load(targetAt-header-margin, margin+header+size+margin)
	if kind == verbs.UD {
		assert.Equal(t, from.endpoint().GID.Addr(), sourceOf(got[margin:], from.endpoint().GID.Addr().Is4()), what)
	}
	got = slices.Delete(got, margin, margin+header)
	require.True(t, bytes.Equal(slices.Concat(guard, data, guard), got), "%s: the bytes differ", what)
}

// sourceOf reads the sender's address in the header before a UD payload.
func sourceOf(grh []byte, v4 bool) netip.Addr {
	if v4 {
		return netip.AddrFrom4([4]byte(grh[32:]))
	}
	return netip.AddrFrom16([16]byte(grh[8:]))
}

func transferAll(kind verbs.QPType, sizes []int, ops ...verbs.Opcode) func(*testing.T, side, side) {
	return func(t *testing.T, from, to side) {
		for _, op := range ops {
			for _, size := range sizes {
				transfer(t, from, to, kind, op, size)
			}
		}
	}
}

var rcOps = []verbs.Opcode{verbs.OpSend, verbs.OpSendImm, verbs.OpWrite, verbs.OpWriteImm, verbs.OpRead}

func TestRCTransfers(t *testing.T) {
	overBothIPVersions(t, func(t *testing.T, n network) {
		inBothDirections(t, n, verbs.RC, verbs.MTU1024, transferAll(verbs.RC, []int{1, 1023, 1024, 1025, 65536}, rcOps...))
	})
}

func TestPayloadsOfZeroToSevenBytes(t *testing.T) {
	overBothIPVersions(t, func(t *testing.T, n network) {
		inBothDirections(t, n, verbs.RC, verbs.MTU1024, transferAll(verbs.RC, tiny, rcOps...))
	})
}

func TestEveryMTU(t *testing.T) {
	overBothIPVersions(t, func(t *testing.T, n network) {
		for _, mtu := range []verbs.MTU{verbs.MTU256, verbs.MTU512, verbs.MTU2048, verbs.MTU4096} {
			t.Run(mtu.String(), func(t *testing.T) {
				sizes := []int{mtu.Bytes(), 3*mtu.Bytes() + 1}
				inBothDirections(t, n, verbs.RC, mtu, transferAll(verbs.RC, sizes, verbs.OpSend, verbs.OpWrite, verbs.OpRead))
			})
		}
	})
}

// The userspace device drops some of what the kernel sends: requests, which it
// must ask for again, and ACKs and read responses, which it must notice.
func TestRecoveryFromLoss(t *testing.T) {
	overBothIPVersions(t, func(t *testing.T, n network) {
		n.options = ",loss=0.03,seed=1"
		inBothDirections(t, n, verbs.RC, verbs.MTU1024, func(t *testing.T, from, to side) {
			transferAll(verbs.RC, []int{5000, 30000, 65536}, rcOps...)(t, from, to)
			ours, ok := from.(*userSide)
			if !ok {
				ours = to.(*userSide)
			}
			counters, err := ours.pd.Context().QueryCounters(1)
			require.NoError(t, err)
			assert.Positive(t, counters["drop_injected"])
		})
	})
}

func TestUCTransfers(t *testing.T) {
	overBothIPVersions(t, func(t *testing.T, n network) {
		// A plain write leaves nothing to wait for.
		inBothDirections(t, n, verbs.UC, verbs.MTU1024,
			transferAll(verbs.UC, []int{0, 5, 1024, 1025, 10000}, verbs.OpSend, verbs.OpSendImm, verbs.OpWriteImm))
	})
}

func TestUDTransfers(t *testing.T) {
	overBothIPVersions(t, func(t *testing.T, n network) {
		inBothDirections(t, n, verbs.UD, verbs.MTU4096, transferAll(verbs.UD, append(tiny, 4096), verbs.OpSend, verbs.OpSendImm))
	})
}

func TestMulticast(t *testing.T) {
	// The guest's NIC learns of a join a moment late, and would drop the first
	// datagram. Its IP stack still takes only the groups that it has joined.
	guest(t).Sh(t, "ip link set eth0 allmulticast on")
	overBothIPVersions(t, func(t *testing.T, n network) {
		inBothDirections(t, n, verbs.UD, verbs.MTU1024, func(t *testing.T, from, to side) {
			group := verbs.Endpoint{GID: n.group.As16(), QPN: verbs.MulticastQPN}
			to.join(group.GID)
			from.connect(group, verbs.MTU1024)
			transferAll(verbs.UD, []int{1, 1000}, verbs.OpSend, verbs.OpSendImm)(t, from, to)
		})
	})
}

func TestAtomics(t *testing.T) {
	const at, start = 64, uint64(0x01020304_fffffffe)
	overBothIPVersions(t, func(t *testing.T, n network) {
		inBothDirections(t, n, verbs.RC, verbs.MTU1024, func(t *testing.T, from, to side) {
			to.store(at, binary.NativeEndian.AppendUint64(nil, start))
			before := start
			for _, step := range []struct {
				op                      verbs.Opcode
				compare, operand, after uint64
			}{
				{verbs.OpFetchAdd, 0, 3, start + 3}, // carries into the upper half
				{verbs.OpCompareSwap, start, 7, start + 3},
				{verbs.OpCompareSwap, start + 3, 0xa1a2a3a4a5a6a7a8, 0xa1a2a3a4a5a6a7a8},
				{verbs.OpFetchAdd, 0, 1 << 63, 0x21a2a3a4a5a6a7a8},
			} {
				from.post(8, 8, verbs.SendWR{Op: step.op, Remote: to.region().Slice(at, 8), Compare: step.compare, Operand: step.operand})
				succeeds(t, from, step.op.Completion())
				assert.Equal(t, before, binary.NativeEndian.Uint64(from.load(8, 8)), "the old value of %+v", step)
				assert.Equal(t, step.after, binary.NativeEndian.Uint64(to.load(at, 8)), "the new value of %+v", step)
				before = step.after
			}
		})
	})
}

func TestAtomicWrite(t *testing.T) {
	const at, value = 8200, 0x0102030405060708
	overBothIPVersions(t, func(t *testing.T, n network) {
		inBothDirections(t, n, verbs.RC, verbs.MTU1024, func(t *testing.T, from, to side) {
			want := randomBytes(24)
			to.store(at-8, want)
			for i := range uint64(10) { // more than the responder has resources, and across the wrap of the PSN
				from.post(0, 0, verbs.SendWR{Op: verbs.OpAtomicWrite, Remote: to.region().Slice(at, 8), Operand: value + i})
				succeeds(t, from, verbs.WCAtomicWrite)
				binary.NativeEndian.PutUint64(want[8:], value+i)
				assert.Equal(t, want, to.load(at-8, 24))
			}

			wrongKey := to.region().Slice(at, 8)
			wrongKey.RKey ^= 1
			from.post(0, 0, verbs.SendWR{Op: verbs.OpAtomicWrite, Remote: wrongKey})
			assert.Equal(t, verbs.StatusRemoteAccess, from.complete().Status)
			assert.Equal(t, want, to.load(at-8, 24))
		})
	})
}

func TestSendWithInvalidate(t *testing.T) {
	const at, size = 8192, 2000
	overBothIPVersions(t, func(t *testing.T, n network) {
		inBothDirections(t, n, verbs.RC, verbs.MTU1024, func(t *testing.T, from, to side) {
			window := to.region().Slice(at, size)
			window.RKey = to.bind(at, size)
			succeeds(t, to, verbs.WCBindMW)

			data := randomBytes(size)
			from.store(0, data)
			from.post(0, size, verbs.SendWR{Op: verbs.OpWrite, Remote: window})
			succeeds(t, from, verbs.WCWrite)

			to.receive(0, size)
			from.post(0, size, verbs.SendWR{Op: verbs.OpSendInv, Invalidate: window.RKey})
			succeeds(t, from, verbs.WCSend)
			wc := succeeds(t, to, verbs.WCRecv)
			assert.NotZero(t, wc.Flags&verbs.WCWithInv)
			assert.Equal(t, window.RKey, wc.Imm)
			assert.Equal(t, data, to.load(0, size))

			from.store(0, randomBytes(size))
			from.post(0, size, verbs.SendWR{Op: verbs.OpWrite, Remote: window})
			assert.Equal(t, verbs.StatusRemoteAccess, from.complete().Status)
			assert.Equal(t, data, to.load(at, size))
		})
	})
}

func TestSendWaitsForAReceive(t *testing.T) {
	overBothIPVersions(t, func(t *testing.T, n network) {
		inBothDirections(t, n, verbs.RC, verbs.MTU1024, func(t *testing.T, from, to side) {
			data := randomBytes(100)
			from.store(0, data)
			from.post(0, len(data), verbs.SendWR{Op: verbs.OpSend})
			// An exchange the other way gives the send time to be turned down.
			to.post(1000, 8, verbs.SendWR{Op: verbs.OpRead, Remote: from.region().Slice(0, 8)})
			succeeds(t, to, verbs.WCRead)
			to.receive(0, len(data))
			succeeds(t, from, verbs.WCSend)
			succeeds(t, to, verbs.WCRecv)
			assert.Equal(t, data, to.load(0, len(data)))
		})
	})
}

func TestTsharkDissectsOurTraffic(t *testing.T) {
	overBothIPVersions(t, func(t *testing.T, n network) {
		capture := guest(t).Capture(t)
		inBothDirections(t, n, verbs.RC, verbs.MTU1024, transferAll(verbs.RC, []int{33, 3000}, rcOps...))
		// Random payloads must not be taken for protocols above RDMA.
		out := lab.Host().Run(t, "tshark", "-r", capture.Stop(t), "--disable-protocol", "rpcordma",
			"-Y", "udp && eth.src == 02:00:00:00:00:01", "-T", "fields", "-e", "infiniband.bth.opcode", "-e", "_ws.malformed")
		opcodes := map[string]bool{}
		for line := range strings.Lines(out) {
			opcode, fault, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
			assert.Empty(t, fault, "opcode %s", opcode)
			opcodes[opcode] = true
		}
		for opcode := range 18 { // every RC opcode up to Acknowledge
			assert.True(t, opcodes[fmt.Sprint(opcode)], "no packet with opcode %d", opcode)
		}
	})
}
