//go:build linux && (amd64 || arm64)

package pvrdma

import (
	"errors"
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/verbena/verbena/drivers/pvrdma/internal/device"
	"github.com/verbena/verbena/drivers/uverbs"
	"github.com/verbena/verbena/verbs/driver"
)

// These tests play the device themselves, on ordinary memory.

func plainHCA() *hca {
	return &hca{Context: new(uverbs.Context), qpDoorbell: new(uint32), cqDoorbell: new(uint32), qps: newQPTable()}
}

func plainRing(depth, size int) ring {
	return newRing(make([]byte, 16), 0, make([]byte, depth*size), depth, size)
}

func (q *completionQueue) produce(cqe device.CQE) {
	*q.cqe(q.indexes.ProdTail) = cqe
	q.indexes.ProdTail = q.depth.Add(q.indexes.ProdTail, 1)
}

func TestCQKeepsOrderThroughWrapsAndDiscards(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		depth := 1 << rapid.IntRange(0, 4).Draw(t, "log depth")
		q := &completionQueue{hca: plainHCA(), ring: plainRing(depth, device.CQESize)}
		for handle := range uint32(3) {
			require.NoError(t, q.hca.qps.add(handle, 100+handle))
		}
		var (
			want []driver.WC
			id   uint64
		)
		t.Repeat(map[string]func(*rapid.T){
			"produce": func(t *rapid.T) {
				for range rapid.IntRange(0, depth-len(want)).Draw(t, "n") {
					handle := rapid.Uint32Range(0, 2).Draw(t, "handle")
					id++
					q.produce(device.CQE{WRID: id, QP: 0xabcd0000 | uint64(handle)})
					want = append(want, driver.WC{ID: id, QPN: 100 + handle})
				}
			},
			"discard": func(t *rapid.T) {
				handle := rapid.Uint32Range(0, 2).Draw(t, "handle")
				q.discard(handle)
				want = slices.DeleteFunc(want, func(wc driver.WC) bool { return wc.QPN == 100+handle })
			},
			"poll": func(t *rapid.T) {
				wcs := make([]driver.WC, rapid.IntRange(1, depth+1).Draw(t, "room"))
				*q.hca.cqDoorbell = 0
				n, err := q.poll(wcs)
				require.NoError(t, err)
				require.Equal(t, min(len(wcs), len(want)), n)
				require.True(t, slices.Equal(want[:n], wcs[:n]), "%v is not %v", wcs[:n], want[:n])
				require.Equal(t, n < len(wcs), *q.hca.cqDoorbell == device.CQPoll, "the poll doorbell")
				want = want[n:]
			},
		})
	})
}

func TestCQDropsEntriesOfNoQP(t *testing.T) {
	q := &completionQueue{hca: plainHCA(), ring: plainRing(4, device.CQESize)}
	require.NoError(t, q.hca.qps.add(2, 77))
	q.produce(device.CQE{WRID: 1, QP: 3})
	q.produce(device.CQE{WRID: 2, QP: 0x1234})
	q.produce(device.CQE{WRID: 3, QP: 2, Opcode: 128, WCFlags: 4 | 16 | 64, ImmData: 0x01020304, VendorErr: 9})
	wcs := make([]driver.WC, 1)
	n, err := q.poll(wcs)
	require.NoError(t, err)
	require.Equal(t, []driver.WC{{ID: 3, QPN: 77, Op: driver.WCRecv, Flags: driver.WCWithInv, Imm: 0x01020304, VendorErr: 9}}, wcs[:n])
}

func FuzzRingsSurviveTheDevice(f *testing.F) {
	f.Add(uint32(3), uint32(0), []byte("\x00\x00\x00\x00\x00\x00\x00\x00\x02"))
	f.Add(uint32(5), uint32(1), []byte{})
	f.Add(uint32(8), uint32(1<<31), []byte{0xff})
	f.Fuzz(func(t *testing.T, tail, head uint32, entries []byte) {
		const depth = 4
		cq := &completionQueue{hca: plainHCA(), ring: plainRing(depth, device.CQESize)}
		require.NoError(t, cq.hca.qps.add(2, 77))
		copy(cq.slots, entries)
		cq.indexes.ProdTail = tail
		cq.discard(3)
		n, err := cq.poll(make([]driver.WC, 2*depth))
		require.LessOrEqual(t, n, depth)
		require.Equal(t, tail > depth, errors.Is(err, errRing))

		rq := &recvQueue{hca: cq.hca, ring: plainRing(depth, 32), doorbell: new(uint32)}
		rq.indexes.ConsHead = head
		n, err = rq.post(make([]driver.RecvWR, 2*depth))
		require.LessOrEqual(t, n, depth)
		require.Error(t, err)
	})
}

// The C provider casts these two opcodes wrongly, so the kernel's own data path is the reference.
func TestInvalidatingRequests(t *testing.T) {
	q := &sendQueue{hca: plainHCA(), ring: plainRing(4, 128), bell: device.QPSend | 5}
	for i := range q.slots {
		q.slots[i] = 0xee // earlier requests
	}
	n, err := q.post([]driver.SendWR{
		{ID: 1, Op: driver.OpSendInv, Flags: driver.FlagSignaled, Imm: 0x11223344, RemoteAddr: 9, RKey: 9},
		{ID: 2, Op: driver.OpLocalInv, Flags: driver.FlagFence, Imm: 0x55667788},
		{ID: 3, Op: driver.OpBindMW},
	})
	require.Equal(t, 2, n)
	require.ErrorIs(t, err, errors.ErrUnsupported)
	wqe := func(i uint32) device.SendWQE { return *(*device.SendWQE)(unsafe.Pointer(&q.slot(i)[0])) }
	require.Equal(t, device.SendWQE{WRID: 1, Opcode: 8, SendFlags: 2, Ex: 0x11223344}, wqe(0))
	require.Equal(t, device.SendWQE{WRID: 2, Opcode: 10, SendFlags: 1, Ex: 0x55667788}, wqe(1))
	require.Equal(t, uint32(2), q.indexes.ProdTail)
	require.Equal(t, uint32(1<<30|5), *q.hca.qpDoorbell)
}

// Between two QPs of this driver, a wrong order would cancel itself out.
func TestImmediateDataIsBigEndian(t *testing.T) {
	q := &sendQueue{hca: plainHCA(), ring: plainRing(1, 128)}
	_, err := q.post([]driver.SendWR{{Op: driver.OpSendImm, Imm: 0x01020304}})
	require.NoError(t, err)
	require.Equal(t, []byte{1, 2, 3, 4}, q.slots[24:28])
}

func TestAQPOfMorePagesThanItsCommandCanCountIsRefused(t *testing.T) {
	const slot = 128 // of a send with one SGE
	size := driver.QPCap{SendDepth: 1 << 16 * device.PageSize / slot}
	require.ErrorIs(t, plainHCA().createQP(&uverbs.QP{Config: driver.QPConfig{Cap: size}}), driver.ErrLimit)
}

func TestQPTable(t *testing.T) {
	table := newQPTable()
	require.NoError(t, table.add(0, 0))
	_, ok := table.number(0)
	require.True(t, ok, "handle 0 of QP 0")
	require.NoError(t, table.add(7, 100))
	require.ErrorIs(t, table.add(0x10007, 101), driver.ErrLimit)
	require.Error(t, table.add(1<<24, 102))

	added := make(chan error)
	go func() { added <- table.add(7, 200) }()
	select {
	case <-added:
		t.Fatal("a handle was reused before its last QP had been cleaned out")
	case <-time.After(10 * time.Millisecond):
	}
	table.remove(7)
	require.NoError(t, <-added)
	qpn, _ := table.number(7)
	require.Equal(t, uint32(200), qpn)
}

// BenchmarkPostAndPoll times the driver's own work. On a device, each doorbell
// also costs an exit to the hypervisor, which is far more.
func BenchmarkPostAndPoll(b *testing.B) {
	h := plainHCA()
	require.NoError(b, h.qps.add(2, 2))
	sq, cq := &sendQueue{hca: h, ring: plainRing(128, 128)}, &completionQueue{hca: h, ring: plainRing(128, device.CQESize)}
	wrs, wcs := []driver.SendWR{{Op: driver.OpSend, SGL: []driver.SGE{{Length: 64}}}}, make([]driver.WC, 1)
	b.ReportAllocs()
	for b.Loop() {
		posted, _ := sq.post(wrs)
		sq.indexes.ConsHead = sq.indexes.ProdTail
		cq.produce(device.CQE{QP: 2})
		if polled, _ := cq.poll(wcs); posted+polled != 2 {
			b.Fatal("posted", posted, "and polled", polled)
		}
	}
}
