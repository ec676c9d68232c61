package bridge

import (
	"bytes"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/rig/leakcheck"
	"github.com/verbena/verbena/internal/shmem"
)

func TestMain(m *testing.M) { leakcheck.Main(m) }

func ringPair(t testing.TB) (writer, reader *Ring, fd int) {
	writer, fd, err := NewRing(minRing)
	require.NoError(t, err)
	reader, err = OpenRing(fd)
	require.NoError(t, err)
	t.Cleanup(func() {
		writer.Close()
		reader.Close()
		shmem.CloseFD(fd)
	})
	return writer, reader, fd
}

func TestRingKeepsRecordsInOrder(t *testing.T) {
	writer, reader, _ := ringPair(t)
	// Start just before the positions wrap around.
	const start = 1<<32 - 4*minRing
	for _, r := range []*Ring{writer, reader} {
		r.mine, r.shown, r.theirs = start, start, start
	}
	writer.tail.Store(start)
	writer.head.Store(start)

	random, full := rand.New(rand.NewPCG(1, 1)), 0
	var queued [][]byte
	for i := range 5000 {
		if random.IntN(2) == 0 {
			want := bytes.Repeat([]byte{byte(i)}, random.IntN(minRing/4+1))
			record, err := writer.Reserve(len(want))
			require.NoError(t, err)
			if record == nil {
				require.NotEmpty(t, queued, "an empty ring takes any record")
				full++
				continue
			}
			copy(record, want)
			writer.Publish()
			queued = append(queued, want)
			continue
		}
		record, err := reader.Next()
		require.NoError(t, err)
		if len(queued) == 0 {
			require.Nil(t, record)
			require.Zero(t, reader.Backlog())
			continue
		}
		require.Equal(t, queued[0], record)
		queued = queued[1:]
		reader.Release()
	}
	assert.Positive(t, full)
}

// These bytes are what docs/plugins.md describes.
func TestRingLayout(t *testing.T) {
	writer, reader, _ := ringPair(t)
	record, err := writer.Reserve(2)
	require.NoError(t, err)
	copy(record, "hi")
	unseen, err := reader.Next()
	require.NoError(t, err)
	require.Nil(t, unseen, "before Publish")
	writer.Publish()
	_, err = reader.Next()
	require.NoError(t, err)
	reader.Release()
	reader.Flag(1).Store(7)

	want := make([]byte, 1024+64)
	copy(want, "VRNG\x01\x00\x00\x00\x00\x04")
	want[128], want[256], want[640] = 64, 64, 7
	copy(want[1024:], "\x02\x00\x00\x00\x00\x00\x00\x00hi")
	assert.Equal(t, want, writer.mem[:len(want)])
}

func TestRingRefusals(t *testing.T) {
	for _, size := range []int{0, -1024, 512, 3000, 2 * maxRing} {
		_, _, err := NewRing(size)
		assert.ErrorContains(t, err, "power of two")
	}
	writer, _, fd := ringPair(t)
	_, err := writer.Reserve(minRing/4 + 1)
	assert.ErrorContains(t, err, "the limit of this ring is 256")
	for want, spoil := range map[string][2]uint32{
		"layout version 9, and this program has version 1": {layoutOffset, 9},
		"does not start as one":                            {magicOffset, 0},
		"power of two":                                     {sizeOffset, 1025},
		"shared memory has":                                {sizeOffset, 1 << 20},
	} {
		old := writer.word(int(spoil[0])).Swap(spoil[1])
		_, err := OpenRing(fd)
		assert.ErrorContains(t, err, want)
		writer.word(int(spoil[0])).Store(old)
	}
	unsealed, err := unix.MemfdCreate("unsealed", unix.MFD_CLOEXEC)
	require.NoError(t, err)
	defer shmem.CloseFD(unsealed)
	_, err = OpenRing(unsealed)
	assert.ErrorContains(t, err, "sealed")
}

func TestAwait(t *testing.T) {
	writer, reader, _ := ringPair(t)
	_, err := writer.Reserve(1)
	require.NoError(t, err)
	mark := writer.Publish()
	assert.False(t, writer.Await(mark, time.Millisecond))
	synctest.Test(t, func(t *testing.T) {
		assert.False(t, writer.Await(mark, time.Millisecond), "though the clock stands still")
	})

	writer.waiting.Store(0)
	passed := make(chan bool)
	go func() { passed <- writer.Await(mark, time.Hour) }()
	require.Eventually(t, func() bool { return reader.waiting.Load() != 0 }, time.Minute, time.Millisecond)
	_, err = reader.Next()
	require.NoError(t, err)
	reader.Release()
	assert.True(t, <-passed)
}

func TestBell(t *testing.T) {
	near, fd, err := NewBell()
	require.NoError(t, err)
	defer near.Close()
	far, err := OpenBell(fd)
	require.NoError(t, err)
	shmem.CloseFD(fd)

	require.NoError(t, far.Tell(42))
	h, err := near.Wait()
	require.NoError(t, err)
	assert.EqualValues(t, 42, h)

	assert.Zero(t, testing.AllocsPerRun(2000, near.Ring), "and a full line does not block")
	h, err = far.Wait()
	require.NoError(t, err)
	assert.Zero(t, h)

	far.Close()
	near.Ring()
	_, err = near.Wait()
	assert.Error(t, err)
}

// FuzzRing mixes the calls of both ends with stores to anywhere in the ring. Each
// step is four bytes: what to do, where or how much, and a value.
func FuzzRing(f *testing.F) {
	f.Add([]byte{0, 200, 0, 0, 1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0})
	f.Add([]byte{0, 8, 0, 0, 1, 0, 0, 0, 5, 0, 255, 255, 2, 0, 0, 0})
	f.Add([]byte{4, 2, 0, 4, 5, 0, 255, 255, 2, 0, 0, 0, 4, 4, 64, 0, 0, 255, 0, 0, 0, 255, 0, 0, 0, 255, 0, 0, 0, 255, 0, 0})
	f.Fuzz(func(t *testing.T, steps []byte) {
		writer, reader, _ := ringPair(t)
		for ; len(steps) >= 4; steps = steps[4:] {
			arg, value := int(steps[1]), uint32(int16(little.Uint16(steps[2:])))
			switch steps[0] % 6 {
			case 0:
				if record, _ := writer.Reserve(arg); record != nil {
					require.Len(t, record, arg)
					clear(record)
				}
			case 1:
				writer.Publish()
			case 2:
				for count := 0; ; count++ {
					record, _ := reader.Next()
					if record == nil {
						break
					}
					require.LessOrEqual(t, len(record), minRing/4)
					require.Less(t, count, minRing/line, "more records than the ring holds")
				}
			case 3:
				reader.Release()
				require.LessOrEqual(t, reader.Backlog(), minRing)
			case 4:
				writer.word(arg * line % dataOffset).Store(value)
			case 5:
				writer.word(dataOffset + arg*line%minRing).Store(value)
			}
		}
	})
}
