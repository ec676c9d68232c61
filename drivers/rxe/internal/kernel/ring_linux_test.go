package kernel

import (
	"encoding/binary"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/uverbs"
	"github.com/verbena/verbena/verbs/driver"
)

// queueOf returns memory such as the kernel maps.
func queueOf(shift, mask uint32, size int) []byte {
	words := make([]uint64, size/8+1) // for the alignment
	mem := unsafe.Slice((*byte)(unsafe.Pointer(&words[0])), len(words)*8)
	binary.NativeEndian.PutUint64(mem, uint64(mask)<<32|uint64(shift))
	return mem[:size]
}

func TestFullQueueAcceptsWhatFitsAndRingsOnce(t *testing.T) {
	r, err := newRing(queueOf(8, 3, int(headerSize)+4<<8), sendHeader)
	require.NoError(t, err)
	rings := 0
	q := &sendQueue{ring: r, context: new(uverbs.Context), doorbell: func() error { rings++; return nil }}
	wrs := []driver.SendWR{{ID: 1}, {ID: 2}, {ID: 3}, {ID: 4}, {ID: 5}}

	n, err := q.post(wrs)
	require.Equal(t, [3]any{3, driver.ErrQueueFull, 1}, [3]any{n, err, rings})
	n, err = q.post(wrs[3:])
	require.Equal(t, [3]any{0, driver.ErrQueueFull, 1}, [3]any{n, err, rings})

	q.consume(2) // as the kernel does
	n, err = q.post(wrs[3:])
	require.Equal(t, [3]any{2, nil, 2}, [3]any{n, err, rings})
	for slot, id := range []uint64{5, 2, 3, 4} {
		require.Equal(t, id, (*sendWQE)(q.slot(uint32(slot))).id)
	}
}

// Whatever the header and the indexes say, every slot lies inside the mapping.
func FuzzRing(f *testing.F) {
	f.Add(uint32(6), uint32(3), uint16(640), uint32(0), uint32(2))
	f.Add(uint32(6), uint32(3), uint16(639), uint32(0), uint32(2))
	f.Add(uint32(6), uint32(5), uint16(4096), uint32(9), uint32(1<<31))
	f.Add(uint32(6), uint32(7), uint16(4096), uint32(1<<32-1), uint32(1<<31))
	f.Add(uint32(64), uint32(1<<32-1), uint16(4096), uint32(0), uint32(0))
	f.Add(uint32(0), uint32(0), uint16(10), uint32(0), uint32(0))
	f.Fuzz(func(t *testing.T, shift, mask uint32, size uint16, consumer, producer uint32) {
		mem := queueOf(shift, mask, int(size))
		r, err := newRing(mem, cqeSize)
		if err != nil {
			return
		}
		r.header.consumerIndex, r.header.producerIndex = consumer, producer
		require.LessOrEqual(t, uintptr(r.slot(r.mask))+cqeSize, uintptr(unsafe.Pointer(&mem[0]))+uintptr(size))
		n, err := (&completionQueue{r, new(uverbs.Context)}).poll(make([]driver.WC, 2048))
		require.NoError(t, err)
		require.Equal(t, int((producer-consumer)&mask), n)
	})
}
