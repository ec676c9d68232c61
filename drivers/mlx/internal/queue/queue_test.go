//go:build amd64 || arm64

package queue

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/verbena/verbena/verbs/driver"
	xrc "github.com/verbena/verbena/xrc/driver"
)

var limits = Limits{SendWQE: 1024, RecvWQE: 512, SendBlocks: 1 << 15}

// rig is a QP, an SRQ and their CQ on ordinary memory. The test is the device.
type rig struct {
	send   *Send
	recv   *Recv
	shared *Shared
	cq     *Completion

	uar                           []byte
	qpRecord, srqRecord, cqRecord Record
	owners                        Owners
	produced                      uint32
}

// The user indexes.
const ofQP, ofSRQ = 0, 1

func newRig(t require.TestingT, depth, cqDepth int) *rig {
	shape, err := limits.SendShape(driver.RC, driver.QPCap{SendDepth: depth, SendSGE: 2, Inline: 60})
	require.NoError(t, err)
	r := &rig{uar: make([]byte, UARSize)}
	r.send = NewSend(SendConfig{
		Shape: shape, Type: driver.RC, Ring: make([]byte, shape.Bytes()), Record: &r.qpRecord, Register: BlueFlame(r.uar, 0, 512),
		Window: func(*driver.Bind) (Window, error) { return Window{Type: driver.MWType1}, nil },
	})
	r.send.Num = 0x100
	recv, shared := NewRecvShape(depth, 2), NewSharedShape(depth, 2)
	r.recv, r.shared = NewRecv(recv, make([]byte, recv.Bytes()), &r.qpRecord), NewShared(shared, make([]byte, shared.Bytes()), &r.srqRecord)
	r.cq = NewCompletion(NewEntries(make([]byte, CompletionBytes(cqDepth))), &r.cqRecord, &r.owners)
	for _, owner := range []*Owner{{Send: r.send, Recv: r.recv}, {Shared: r.shared}} {
		_, err := r.owners.Add(owner)
		require.NoError(t, err)
	}
	return r
}

func (r *rig) write(kind uint8, index uint32, counter uint16) *entry {
	e := r.cq.ring.at(r.produced)
	*e = entry{63: kind<<4 | uint8(r.produced/uint32(len(r.cq.ring))%2)}
	binary.BigEndian.PutUint32(e[32:], index)
	binary.BigEndian.PutUint16(e[60:], counter)
	r.produced++
	return e
}

func (r *rig) ids(t require.TestingT) (ids []uint64) {
	wcs := make([]driver.WC, 256)
	n, err := r.cq.Poll(wcs)
	require.NoError(t, err)
	for _, wc := range wcs[:n] {
		ids = append(ids, wc.ID)
	}
	return ids
}

func post[WR any](t require.TestingT, f func([]WR) (int, error), wrs ...WR) {
	n, err := f(wrs)
	require.NoError(t, err)
	require.Len(t, wrs, n)
}

func requireBytes(t *testing.T, want string, got []byte) {
	t.Helper()
	want = strings.ReplaceAll(want, " ", "")
	require.Equal(t, want, hex.EncodeToString(got[:len(want)/2]))
}

// The bytes are those that libmlx5 of rdma-core 44 wrote for these requests.
func TestWQEsAreThoseOfLibmlx5(t *testing.T) {
	const signaled, key, remote = driver.FlagSignaled, 0xabc01, 0x10001000
	sgl := func(n uint32) []driver.SGE { return []driver.SGE{{Addr: 0x10000000, Length: n, LKey: key}} }
	r := newRig(t, 16, 16)
	for i, c := range []struct {
		wr   driver.SendWR
		want string
	}{
		{driver.SendWR{Op: driver.OpSend, Flags: signaled, SGL: sgl(32), Imm: 1},
			"0000000a 00010002 00000008 00000000 00000020 000abc01 00000000 10000000"},
		{driver.SendWR{Op: driver.OpSend, SGL: sgl(32)},
			"0000010a 00010002 00000000 00000000 00000020 000abc01 00000000 10000000"},
		{driver.SendWR{Op: driver.OpSendImm, Flags: signaled, SGL: sgl(32), Imm: 0x1234},
			"0000020b 00010002 00000008 00001234 00000020 000abc01 00000000 10000000"},
		{driver.SendWR{Op: driver.OpSend, Flags: signaled | driver.FlagInline, Inline: []byte(strings.Repeat("S", 20))},
			"0000030a 00010003 00000008 00000000 80000014 53535353 53535353 53535353 53535353 53535353 00000000 00000000"},
		{driver.SendWR{Op: driver.OpWrite, Flags: signaled, SGL: sgl(32), RemoteAddr: remote, RKey: key},
			"00000408 00010003 00000008 00000000 00000000 10001000 000abc01 00000000 00000020 000abc01 00000000 10000000"},
		{driver.SendWR{Op: driver.OpWriteImm, Flags: signaled, SGL: sgl(32), RemoteAddr: remote, RKey: key, Imm: 0x1234},
			"00000509 00010003 00000008 00001234 00000000 10001000 000abc01 00000000 00000020 000abc01 00000000 10000000"},
		{driver.SendWR{Op: driver.OpRead, Flags: signaled, SGL: sgl(32), RemoteAddr: remote, RKey: key},
			"00000610 00010003 00000008 00000000 00000000 10001000 000abc01 00000000 00000020 000abc01 00000000 10000000"},
		{driver.SendWR{Op: driver.OpCompareSwap, Flags: signaled, SGL: sgl(8), RemoteAddr: remote, RKey: key, Compare: 5, Operand: 9},
			"00000711 00010004 00000008 00000000 00000000 10001000 000abc01 00000000 00000000 00000009 00000000 00000005 00000008 000abc01 00000000 10000000"},
		{driver.SendWR{Op: driver.OpFetchAdd, Flags: signaled, SGL: sgl(8), RemoteAddr: remote, RKey: key, Operand: 5},
			"00000812 00010004 00000008 00000000 00000000 10001000 000abc01 00000000 00000000 00000005 00000000 00000000 00000008 000abc01 00000000 10000000"},
	} {
		post(t, r.send.Post, c.wr)
		requireBytes(t, c.want, r.send.config.Ring[i*64:])
		requireBytes(t, c.want, r.uar[0x800+i%2*0x100:])
		require.Equal(t, Record{0, uint32(i+1) << 24}, r.qpRecord)
	}
}

// The device reads a length of 0 as 2^31, and bit 31 as "inline".
func TestLengthsAtBothEnds(t *testing.T) {
	r, sgl := newRig(t, 4, 4), []driver.SGE{{Addr: 1, LKey: 2}, {Addr: 3, Length: 1 << 31, LKey: 4}}
	post(t, r.send.Post, driver.SendWR{Op: driver.OpSend, SGL: sgl})
	post(t, r.recv.Post, driver.RecvWR{SGL: sgl})
	post(t, r.shared.Post, driver.RecvWR{SGL: sgl})
	whole, end := segment{7: 4, 15: 3}, segment{6: 1}
	require.Equal(t, []segment{{3: 0x0a, 5: 1, 7: 2}, whole}, r.send.ring[:2])
	require.Equal(t, []segment{whole, end}, r.recv.ring[:2])
	require.Equal(t, []segment{whole, end}, r.shared.ring[1:3])
}

func TestARefusedRequestRingsForThoseBefore(t *testing.T) {
	r := newRig(t, 4, 4)
	n, err := r.send.Post([]driver.SendWR{{Op: driver.OpWrite, RKey: 7}, {Op: driver.OpBindMW, Bind: &driver.Bind{Length: MaxWindow + 1}}})
	require.ErrorIs(t, err, errors.ErrUnsupported)
	require.Equal(t, 1, n)
	require.Equal(t, r.send.config.Ring[:64], r.uar[0x800:0x840])
	require.Equal(t, segment{}, r.send.ring[segmentsPerBlock])
}

func TestCountersWrap(t *testing.T) {
	r := newRig(t, 4, 4)
	const start = 1<<32 - 8
	r.send.next, r.cq.consumed, r.produced = start, start, start
	for _, c := range []*counter{&r.send.posted, &r.send.freed, &r.recv.posted, &r.recv.freed} {
		c.Store(start)
	}
	for i := range uint64(20) {
		post(t, r.send.Post, driver.SendWR{ID: i, Op: driver.OpSend})
		post(t, r.recv.Post, driver.RecvWR{ID: 100 + i})
		r.write(kindSent, ofQP, uint16(start+i))
		r.write(kindRecv, ofQP, uint16(start+i))
		require.Equal(t, []uint64{i, 100 + i}, r.ids(t))
		count := big(uint32(start+i+1) & 0xffff)
		require.Equal(t, Record{count, count}, r.qpRecord)
		require.Equal(t, big(r.produced&0xffffff), r.cqRecord[0])
	}
}

func TestAnEntryThatAnswersNothingIsAnError(t *testing.T) {
	for name, write := range map[string]func(r *rig){
		"an unknown owner":        func(r *rig) { r.write(kindSent, 1<<24-1, 1) },
		"a send twice":            func(r *rig) { r.write(kindSent, ofQP, 0) },
		"a send not yet posted":   func(r *rig) { r.write(kindSent, ofQP, 2) },
		"a send of another pass":  func(r *rig) { r.write(kindSendError, ofQP, 1+uint16(len(r.send.slots))) },
		"a send of an SRQ":        func(r *rig) { r.write(kindSent, ofSRQ, 0) },
		"a receive not posted":    func(r *rig) { r.write(kindRecv, ofQP, 0) },
		"a free WQE of an SRQ":    func(r *rig) { r.write(kindRecv, ofSRQ, 0) },
		"a WQE beyond an SRQ":     func(r *rig) { r.write(kindRecvError, ofSRQ, 0xffff) },
		"an unknown kind":         func(r *rig) { r.write(12, ofQP, 1) },
		"data that was not asked": func(r *rig) { r.write(kindSent, ofQP, 1)[63] |= 4 },
	} {
		t.Run(name, func(t *testing.T) {
			r, wcs := newRig(t, 4, 4), make([]driver.WC, 4)
			post(t, r.send.Post, driver.SendWR{ID: 7, Op: driver.OpSend}, driver.SendWR{Op: driver.OpSend})
			r.write(kindSent, ofQP, 0)
			write(r)
			for _, want := range []int{1, 0} {
				n, err := r.cq.Poll(wcs)
				require.ErrorIs(t, err, ErrCorrupt)
				require.Equal(t, want, n)
			}
		})
	}
}

func TestAPageFaultPostsTheReceiveAgain(t *testing.T) {
	r := newRig(t, 3, 4)
	sgl := []driver.SGE{{Addr: 9, Length: 8, LKey: 7}}
	post(t, r.shared.Post, driver.RecvWR{ID: 1, SGL: sgl}, driver.RecvWR{ID: 2}, driver.RecvWR{ID: 3})
	e := r.write(kindRecvError, ofSRQ, 0)
	e[54], e[55] = 0x93, 0x22
	r.write(kindRecv, ofSRQ, 1)

	var wcs [1]driver.WC
	n, err := r.cq.Poll(wcs[:])
	require.NoError(t, err)
	require.Equal(t, []any{1, uint64(2)}, []any{n, wcs[0].ID})
	require.Equal(t, big(4), r.srqRecord[0])
	require.Equal(t, []segment{{}, {3: 8, 7: 7, 15: 9}, {6: 1}}, r.shared.wqe(3)[:3])
	r.write(kindRecv, ofSRQ, 3)
	require.Equal(t, []uint64{1}, r.ids(t))
}

// However requests complete, a queue that has emptied is walked in the order of
// memory again, holds as many as before, and has no WQE in the list twice.
func TestAnSRQKeepsItsWQEsContiguous(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		depth := 1<<rapid.IntRange(1, 8).Draw(t, "log depth") - 1
		r, next := newRig(t, depth, 4), uint16(0)
		for range 4 {
			post(t, r.shared.Post, make([]driver.RecvWR, depth)...)
			_, err := r.shared.Post(make([]driver.RecvWR, 1))
			require.ErrorIs(t, err, driver.ErrQueueFull)
			walked := make([]uint16, depth)
			for i := range walked {
				walked[i] = next
				next = binary.BigEndian.Uint16(r.shared.wqe(int(next))[0][2:])
				require.EqualValues(t, (int(walked[i])+1)&depth, next)
			}
			for _, index := range rapid.Permutation(walked).Draw(t, "order") {
				_, ok := r.shared.complete(index)
				require.True(t, ok)
			}
		}
	})
}

// The kernel reads the WQE that faulted some time later.
func TestAWQEThatFaultedIsReusedLast(t *testing.T) {
	r := newRig(t, 7, 8)
	post(t, r.shared.Post, driver.RecvWR{SGL: []driver.SGE{{Addr: 9, Length: 8, LKey: 7}}})
	post(t, r.shared.Post, make([]driver.RecvWR, 6)...)
	faulted := r.shared.wqe(0)[1]
	for index := range uint16(6) {
		r.write(kindRecv, ofSRQ, 1+index)
	}
	e := r.write(kindRecvError, ofSRQ, 0)
	e[54], e[55] = 0x93, 0x22
	require.Len(t, r.ids(t), 6)
	post(t, r.shared.Post, make([]driver.RecvWR, 6)...)
	require.Equal(t, faulted, r.shared.wqe(0)[1])
}

// Whatever the position in the ring, a purge or a resize keeps the other
// completions in order, and a purge gives an SRQ its WQEs back.
func TestPurgingAndResizingLoseNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newRig(t, 31, 31)
		for range rapid.IntRange(0, 70).Draw(t, "earlier") {
			post(t, r.recv.Post, driver.RecvWR{})
			r.write(kindRecv, ofQP, 0)
			r.ids(t)
		}
		var want []uint64
		purge, ofShared := rapid.Bool().Draw(t, "purge"), uint16(0)
		for i, shared := range rapid.SliceOfN(rapid.Bool(), 0, 31).Draw(t, "entries") {
			if shared {
				post(t, r.shared.Post, driver.RecvWR{ID: uint64(i)})
				r.write(kindRecv, ofSRQ, ofShared)
				ofShared++
			} else {
				post(t, r.recv.Post, driver.RecvWR{ID: uint64(i)})
				r.write(kindRecv, ofQP, 0)
			}
			if !shared || !purge {
				want = append(want, uint64(i))
			}
		}
		if purge {
			r.cq.Purge(ofSRQ)
		} else {
			r.write(kindResized, 0, 0)
			depth := rapid.IntRange(len(want)+1, 200).Draw(t, "depth")
			require.NoError(t, r.cq.Move(NewEntries(make([]byte, CompletionBytes(depth)))))
		}
		post(t, r.recv.Post, driver.RecvWR{ID: 99})
		r.write(kindRecv, ofQP, 0)
		require.Equal(t, append(want, 99), r.ids(t))
		post(t, r.shared.Post, make([]driver.RecvWR, 31)...)
	})
}

func TestAResizeWithoutItsMarkIsAnError(t *testing.T) {
	require.ErrorIs(t, newRig(t, 4, 4).cq.Move(NewEntries(make([]byte, CompletionBytes(8)))), ErrCorrupt)
}

// For the race detector: nothing but the queue orders the poster and the poller.
func TestOnePostsWhileAnotherPolls(t *testing.T) {
	const total = 2000
	r, told := newRig(t, 4, 4), make([]int, total)
	var poster sync.WaitGroup
	poster.Go(func() {
		for i := 0; i < total; runtime.Gosched() {
			told[i] = i
			n, _ := r.send.Post([]driver.SendWR{{ID: uint64(i), Op: driver.OpSend}})
			i += n
		}
	})
	for i := range total {
		for int(r.send.posted.Load()) <= i {
			runtime.Gosched()
		}
		r.write(kindSent, ofQP, uint16(i))
		require.Equal(t, i, told[r.ids(t)[0]])
	}
	poster.Wait()
}

func TestShapesGrantWhatIsAskedAndPromised(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := Limits{SendWQE: rapid.SampledFrom([]int{512, 1024}).Draw(t, "WQE"), RecvWQE: 512, SendBlocks: 1 << 15}
		attr := driver.DeviceAttr{MaxQPDepth: 1 << 15, MaxSGE: 30}
		l.Describe(&attr)
		kind := rapid.SampledFrom([]driver.QPType{driver.RC, driver.UC, driver.UD, xrc.TypeSend}).Draw(t, "type")
		for _, size := range []driver.QPCap{
			{SendDepth: attr.MaxQPDepth, SendSGE: 1},
			{SendSGE: attr.MaxSGE, Inline: attr.MaxInline},
			{
				SendDepth: rapid.IntRange(0, 2048).Draw(t, "depth"),
				SendSGE:   rapid.IntRange(0, attr.MaxSGE).Draw(t, "SGEs"), Inline: rapid.IntRange(0, attr.MaxInline).Draw(t, "inline"),
			},
		} {
			s, err := l.SendShape(kind, size)
			require.NoError(t, err)
			require.True(t, s.Depth >= size.SendDepth && s.SGE >= size.SendSGE && s.Inline >= size.Inline && s.Blocks <= l.SendBlocks, "%+v", s)
		}
	})
}

// Whatever a queue grants, its longest request has at most 63 segments, since
// the size would otherwise run over into the byte's reserved bits.
func TestNoGrantAllowsAWQEOfMoreThan63Segments(t *testing.T) {
	for _, kind := range []driver.QPType{driver.RC, driver.UC, driver.UD, xrc.TypeSend} {
		for asked := range 1024 {
			shape, err := limits.SendShape(kind, driver.QPCap{SendSGE: asked / segmentSize, Inline: asked})
			if err != nil {
				require.Greater(t, asked, 812, "%v: %v", kind, err)
				continue
			}
			q := NewSend(SendConfig{Shape: shape, Type: kind, Ring: make([]byte, shape.Bytes()), Address: func(driver.Handle) *Address { return new(Address) }})
			op := driver.OpWrite
			if kind == driver.UD {
				op = driver.OpSend
			}
			inline := q.putTransfer(1, &driver.SendWR{Op: op, Flags: driver.FlagInline, Inline: make([]byte, shape.Inline)})
			listed := q.putTransfer(1, &driver.SendWR{Op: op, SGL: slices.Repeat([]driver.SGE{{Length: 1}}, shape.SGE)})
			require.LessOrEqual(t, max(inline, listed), uint32(63), "%v, %+v", kind, shape)
		}
	}
}

func TestUserIndexesAreReusedLowestFirst(t *testing.T) {
	var owners Owners
	all := make([]Owner, 300)
	for i := range all {
		index, err := owners.Add(&all[i])
		require.NoError(t, err)
		require.EqualValues(t, i, index)
	}
	owners.Remove(200)
	owners.Remove(7)
	for _, want := range []uint32{7, 200, 300} {
		index, err := owners.Add(new(Owner))
		require.NoError(t, err)
		require.Equal(t, want, index)
	}
	require.Same(t, &all[63], owners.find(63))
}

// No bytes in a CQ may crash the driver, complete a request twice, or make a
// queue take more than it holds.
func FuzzCompletions(f *testing.F) {
	for kind := range uint8(16) {
		f.Add(append((&entry{63: kind << 4})[:], (&entry{35: ofSRQ, 54: 0x93, 55: 0x22, 61: 1, 63: kind << 4})[:]...), kind%2 == 0)
	}
	f.Fuzz(func(t *testing.T, ring []byte, purge bool) {
		r := newRig(t, 3, 7)
		for i := range uint64(3) {
			post(t, r.send.Post, driver.SendWR{ID: i, Op: driver.OpSend})
			post(t, r.recv.Post, driver.RecvWR{ID: 3 + i})
			post(t, r.shared.Post, driver.RecvWR{ID: 6 + i})
		}
		copy(r.cq.ring, view[entry](ring))
		if purge {
			r.cq.Purge(ofSRQ)
		}
		wcs, seen := make([]driver.WC, 16), map[uint64]bool{}
		n, _ := r.cq.Poll(wcs)
		for _, wc := range wcs[:n] {
			require.False(t, seen[wc.ID] || wc.ID > 8, "request %d", wc.ID)
			seen[wc.ID] = true
		}
		sends, _ := r.send.Post(make([]driver.SendWR, 9))
		shared, _ := r.shared.Post(make([]driver.RecvWR, 9))
		require.True(t, sends <= 4 && shared <= 3)
	})
}
