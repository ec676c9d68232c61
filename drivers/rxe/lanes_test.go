package rxe_test

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

func TestFetchAddIsAtomicAcrossLanesAndPaths(t *testing.T) {
	const rounds, batch = 40, 8
	const each = rounds * batch
	onBothPaths(t, func(t *testing.T, options string) {
		// The requests come from a device on each path, and from the word's own.
		target := newHost(t, options, 4096)
		links := slices.Concat(
			spread(t, options, newHost(t, options, 4096), target, verbs.QPConfig{}),
			spread(t, "path=udp", newHost(t, "path=udp", 4096), target, verbs.QPConfig{}),
			spread(t, "path=udp", target, target, verbs.QPConfig{}))
		seen := make([]uint64, len(links)*each)
		concurrently(t, len(links), func(t *testing.T, i int) {
			l, mine := links[i], seen[i*each:][:each]
			results := must(l.a.PD().Alloc(8*each, verbs.LocalWrite))
			for round := range rounds {
				for n := range batch {
					l.post(t, verbs.SendWR{Op: verbs.OpFetchAdd, Operand: 1, SGL: sgl(results, 8*(round*batch+n), 8), Remote: target.mr.Remote()})
				}
				for range batch {
					succeeded(t, await(t, l.a.SendCQ()))
					pollAll(l.b.RecvCQ()) // so that the responders run on many goroutines too
				}
			}
			must(binary.Decode(results.Bytes(), binary.NativeEndian, mine))
			require.True(t, slices.IsSorted(mine))
		})
		slices.Sort(seen)
		assert.Len(t, slices.Compact(seen), len(links)*each, "each old value is seen once")
		assert.EqualValues(t, len(links)*each, binary.NativeEndian.Uint64(target.mr.Bytes()))
	})
}

// revokeUnderWriters has many goroutines write to memory until their key is
// refused, and checks that none touches it once revoke has returned.
func revokeUnderWriters(t *testing.T, options string, b *host, memory []byte, target verbs.RemoteBuffer, revoke func(t *testing.T)) {
	a := newHost(t, options, len(memory))
	scramble(a.mr.Bytes(), 1)
	links := spread(t, options, a, b, verbs.QPConfig{})
	var underWay sync.WaitGroup
	underWay.Add(len(links))
	concurrently(t, len(links)+1, func(t *testing.T, i int) {
		if i == len(links) {
			underWay.Wait()
			revoke(t)
			clear(memory)
			return
		}
		started := sync.OnceFunc(underWay.Done)
		defer started()
		l, write := links[i], verbs.SendWR{Op: verbs.OpWrite, SGL: sgl(a.mr, 0, []int{8, 5000, len(memory)}[i%3]), Remote: target}
		l.post(t, write, write, write)
		succeeded(t, await(t, l.a.SendCQ()))
		started()
		var wc verbs.WC
		repeatUntil(t, "a write is refused", func() bool {
			l.post(t, write)
			pollAll(l.b.RecvCQ()) // so that the responders run on many goroutines too
			wc = await(t, l.a.SendCQ())
			return wc.Err() != nil
		})
		require.Equal(t, verbs.StatusRemoteAccess, wc.Status)
	})
	sameBytes(t, make([]byte, len(memory)), memory, "memory that was taken back")
}

func TestRegionIsClosedUnderWritersInManyLanes(t *testing.T) {
	onBothPaths(t, func(t *testing.T, options string) {
		for range 3 {
			b := newHost(t, options, 4096)
			mr := must(b.pd.Register(make([]byte, 100_000), everyRight))
			revokeUnderWriters(t, options, b, mr.Bytes(), mr.Remote(), func(t *testing.T) { require.NoError(t, mr.Close()) })
		}
	})
}

func TestWindowIsReboundUnderWritersInManyLanes(t *testing.T) {
	const size = 100_000
	onBothPaths(t, func(t *testing.T, options string) {
		for range 3 {
			a, b := newHost(t, options, 4096), newHost(t, options, 4096)
			mr := must(b.pd.Register(make([]byte, 2*size), verbs.LocalWrite|verbs.WindowBind))
			window, l := must(b.pd.AllocMW(verbs.MWType1)), newLink(t, options, a, b, verbs.QPConfig{})
			bindAt := func(t *testing.T, offset int) {
				bind := verbs.Bind{Window: window, Region: mr, Offset: offset, Length: size, Access: verbs.RemoteWrite}
				post(t, l.b, verbs.SendWR{Op: verbs.OpBindMW, Bind: &bind})
				succeeded(t, await(t, l.b.SendCQ()))
			}
			bindAt(t, 0)
			revokeUnderWriters(t, options, b, mr.Bytes()[:size], window.Remote(), func(t *testing.T) { bindAt(t, size) })

			l.post(t, verbs.SendWR{Op: verbs.OpWrite, Inline: []byte("new key"), Remote: window.Remote()})
			succeeded(t, await(t, l.a.SendCQ()))
			sameBytes(t, append([]byte("new key"), make([]byte, size-7)...), mr.Bytes()[size:], "the new binding")
		}
	})
}

func TestDeviceTalksToItself(t *testing.T) {
	const most = 150_000
	onBothPaths(t, func(t *testing.T, options string) {
		h := newHost(t, options, 4096)
		var qps []*verbs.QP
		for range manyCQs {
			qps = append(qps, h.loneQP(verbs.QPConfig{}))
		}
		sameCQ, itself := link{a: h.newQP(verbs.QPConfig{}), b: h.newQP(verbs.QPConfig{})}, h.loneQP(verbs.QPConfig{})
		connect(t, sameCQ.a, sameCQ.b)
		require.NoError(t, itself.Connect(itself.Endpoint()))
		links := []link{sameCQ, {a: itself, b: itself}}
		for i := 0; i < manyCQs; i += 2 {
			connect(t, qps[i], qps[i+1])
			links = append(links, link{a: qps[i], b: qps[i+1]})
		}

		// The bytes go round one region: by a send, a write and a read.
		concurrently(t, len(links), func(t *testing.T, i int) {
			l, mr := links[i], must(h.pd.Alloc(4*most, everyRight))
			for round, size := range []int{1, 300, 9000, most, 9000, most, 1} {
				want := scramble(mr.Bytes()[:size], byte(10*i+round))
				expect(t, l.b, mr.Slice(most, size))
				l.post(t, verbs.SendWR{Op: verbs.OpSend, SGL: sgl(mr, 0, size)})
				succeeded(t, await(t, l.a.SendCQ()))
				succeeded(t, await(t, l.b.RecvCQ()))
				post(t, l.b,
					verbs.SendWR{Op: verbs.OpWrite, Flags: verbs.Unsignaled, SGL: sgl(mr, most, size), Remote: mr.Remote().Slice(2*most, size)},
					verbs.SendWR{Op: verbs.OpRead, SGL: sgl(mr, 3*most, size), Remote: mr.Remote().Slice(2*most, size)})
				succeeded(t, await(t, l.b.SendCQ()))
				sameBytes(t, want, mr.Bytes()[3*most:][:size], "what came round")
			}
		})
	})
}

func TestTwelveHundredQPsBetweenTwoDevices(t *testing.T) {
	const count = 1200
	onBothPaths(t, func(t *testing.T, options string) {
		for _, cqs := range []int{1, manyCQs} {
			t.Run(fmt.Sprint("CQs=", cqs), func(t *testing.T) {
				a, b := newHost(t, options, 4096), newHost(t, options, 4096)
				newLink(t, options, a, b, verbs.QPConfig{})
				var qps []*verbs.QP // each at an even index is connected to the next
				for i := range 2 * count {
					h, config := []*host{a, b}[i%2], verbs.QPConfig{SendDepth: 2, RecvDepth: 2}
					if i < 2*cqs {
						config.SendCQ = h.newCQ(2 * count)
					} else {
						config.SendCQ = qps[i-2*cqs].SendCQ()
					}
					qps = append(qps, h.loneQP(config))
				}
				for i := 0; i < len(qps); i += 2 {
					connect(t, qps[i], qps[i+1])
				}
				greetAll(t, qps)

				// New QPs take the places of closed ones, and get none of their messages.
				for i := 0; i < len(qps); i += 6 {
					for _, j := range []int{i, i + 1} {
						require.NoError(t, qps[j].Close())
						qps[j] = must(qps[j].PD().CreateQP(verbs.QPConfig{SendCQ: qps[j].SendCQ(), SendDepth: 2, RecvDepth: 2}))
					}
					connect(t, qps[i], qps[i+1])
				}
				greetAll(t, qps)
			})
		}
	})
}

// greetAll has every QP send its index to its neighbour, all at once.
func greetAll(t *testing.T, qps []*verbs.QP) {
	for i, qp := range qps {
		must(qp.PostRecv(verbs.RecvWR{ID: uint64(i)}))
	}
	for i, qp := range qps {
		post(t, qp, verbs.SendWR{ID: uint64(i), Op: verbs.OpSendImm, Imm: uint32(i)})
	}
	greeted := map[uint64]bool{}
	for _, qp := range slices.Concat(qps, qps) {
		wc := succeeded(t, await(t, qp.SendCQ()))
		require.Equal(t, qps[wc.ID].Num(), wc.QPN)
		if wc.Op == verbs.WCRecv {
			require.EqualValues(t, wc.ID^1, wc.Imm)
			greeted[wc.ID] = true
		}
	}
	require.Len(t, greeted, len(qps))
}

// The lanes' sockets share a port, and must not let another device join them.
func TestAddressOfADeviceWithManyLanesIsInUse(t *testing.T) {
	onBothPaths(t, func(t *testing.T, options string) {
		a, b, far := newHost(t, options, 4096), newHost(t, options, 4096), actorProcess(t)
		port := cmp.Or(must(b.QueryPort(1)).UDPPort, 4791)
		same := fmt.Sprintf("%s,addr=%v,port=%d", options, must(b.QueryGIDs(1))[0].GID.Addr(), port)
		checkRefused := func() {
			_, err := registry.Open(t.Context(), "rxe:"+same)
			require.ErrorIs(t, err, syscall.EADDRINUSE)
			require.ErrorContains(t, far.begin("Open", same, new(verbs.RemoteBuffer))(), syscall.EADDRINUSE.Error())
		}
		checkRefused()
		links := spread(t, options, a, b, verbs.QPConfig{})
		checkRefused()

		// The attempts have not changed which socket gets which packets.
		for _, l := range links {
			l.post(t, verbs.SendWR{Op: verbs.OpWrite})
			succeeded(t, await(t, l.a.SendCQ()))
		}
	})
}
