package dma

import (
	"bytes"
	"hash/crc32"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryWayAgreesWithPackageCRC32(t *testing.T) {
	t.Logf("the processor can fold: %v", canFold)
	random := rand.NewChaCha8([32]byte{})
	data := make([]byte, 4400)
	_, _ = random.Read(data)
	for n := range 4200 {
		start, src := CRC(random.Uint64()), data[n%67:][:n]
		want := crc32.Update(start.Sum(), crc32.IEEETable, src)
		require.Equal(t, want, start.Add(src).Sum(), "Add, %d bytes", n)
		for name, way := range map[string]func(CRC, []byte, []byte) CRC{"Copy": CRC.Copy, "portable": CRC.copyThenAdd} {
			room, at := make([]byte, n+128), n%61
			require.Equal(t, want, way(start, room[at:][:n], src).Sum(), "%s, %d bytes", name, n)
			expected := make([]byte, len(room))
			copy(expected[at:], src)
			require.True(t, bytes.Equal(expected, room), "%s copies %d bytes and no other", name, n)
		}
	}
}

func TestCopyMovesItsBytesAndNoOther(t *testing.T) {
	data := make([]byte, 3000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for n := 2000; n < 2600; n++ {
		for _, at := range []int{0, 1, 12, 63, n % 64} {
			room, want := make([]byte, n+512), make([]byte, n+512)
			Copy(room[at:][:n+at%2], data[n%67:][:n+1-at%2]) // either may be the longer
			copy(want[at:], data[n%67:][:n])
			require.True(t, bytes.Equal(want, room), "%d bytes to offset %d", n, at)
		}
	}
}

func BenchmarkCopyWithCRC(b *testing.B) {
	dst, src := make([]byte, 4096+12)[12:], make([]byte, 4096)
	for name, way := range map[string]func(CRC, []byte, []byte) CRC{"one-pass": CRC.Copy, "two-pass": CRC.copyThenAdd} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(src)))
			for b.Loop() {
				way(InitialCRC, dst, src)
			}
		})
	}
}
