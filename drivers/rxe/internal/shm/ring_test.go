package shm

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// modelRing is both ends of a ring, and a list of what it must deliver.
type modelRing struct {
	t         *testing.T
	random    *rand.Rand
	w         writer
	r         reader
	records   [][]byte
	published int // how many of them the reader must be able to see
	forge     func() bool
}

const (
	longestRecord = longHeader + maxCopied
	lastLap       = 1<<32 - lapLen
)

func newModelRing(t *testing.T, size int, seed uint64, lap uint32) *modelRing {
	data, state := make([]byte, size), new(ringState)
	m := &modelRing{t: t, random: rand.New(rand.NewPCG(seed, 0)), w: newWriter(data, state), r: newReader(data, state, new(uint64))}
	m.forge = func() bool { return m.random.IntN(8) == 0 }
	m.w.head += lap
	m.w.tail += lap
	m.r.head += lap
	m.r.report(0)
	return m
}

// write adds a record, whose lines may look like the frames of a later lap.
func (m *modelRing) write(n int) bool {
	b := m.w.reserve(n)
	if b == nil {
		return false
	}
	forged, laps := m.forge(), uint32(1+m.random.IntN(2))
	position := m.w.head - uint32(offsetOf(m.w.head)) + uint32(m.w.end)
	for i := 0; i < n; i += 8 {
		word := m.random.Uint64() &^ 1
		if forged {
			word = 16<<32 | uint64(tagOf(position+uint32(i)+laps*lapLen))
		}
		native.PutUint64(b[i:], word)
	}
	m.w.commit(n)
	m.records = append(m.records, bytes.Clone(b))
	return true
}

func (m *modelRing) publish() {
	m.w.publish()
	m.published = len(m.records)
}

func (m *modelRing) read(most int) {
	for ; most > 0; most-- {
		frame := m.r.peek()
		if frame == nil {
			require.False(m.t, m.r.corrupt)
			require.LessOrEqual(m.t, m.published, 0, "a record is lost")
			break
		}
		if len(m.records) == 0 || !bytes.HasPrefix(frame, m.records[0]) {
			m.t.Fatalf("the frame at %#x is not what was written", m.r.head)
		}
		m.r.consume(len(m.records[0]))
		m.records = m.records[1:]
		m.published--
	}
	m.r.report(0)
}

// drain also has the reader look at where the next frame will be.
func (m *modelRing) drain() {
	m.publish()
	m.read(len(m.records) + 1)
}

func TestRingMatchesItsModel(t *testing.T) {
	for _, size := range []int{requestLen, responseLen} {
		for seed, longest := range []int{8, 128, 512, 2 * publishAt, longestRecord} {
			t.Run(fmt.Sprintf("%d bytes/records up to %d", size, longest), func(t *testing.T) {
				m := newModelRing(t, size, uint64(seed), lastLap-lapLen)
				m.w.widen()
				for m.w.head >= lastLap-lapLen || m.w.head < 8*lapLen {
					n := 8 + 8*m.random.IntN(longest/8)
					if !m.write(n) {
						m.drain()
						require.True(t, m.write(n), "an empty ring refuses %d bytes", n)
					}
					switch m.random.IntN(8) {
					case 0:
						m.drain()
					case 1:
						m.read(m.random.IntN(4))
					case 2, 3, 4:
						m.publish()
					}
				}
				m.drain()
				assert.Empty(t, m.records)
			})
		}
	}
}

func TestRingCarriesEveryLength(t *testing.T) {
	m := newModelRing(t, responseLen, 1, lastLap)
	for n := 8; n <= longestRecord; n += 8 {
		require.True(t, m.write(n), "an empty ring refuses %d bytes", n)
		m.drain()
	}
}

func TestPayloadIsNeverTakenForAFrame(t *testing.T) {
	for name, forgeOneIn := range map[string]int{"always forged": 1, "rarely forged": 40} {
		t.Run(name, func(t *testing.T) {
			m := newModelRing(t, requestLen, 2, lastLap-100*lapLen)
			m.forge = func() bool { return m.random.IntN(forgeOneIn) == 0 }
			for range 5000 {
				require.True(t, m.write(8+8*m.random.IntN(50)))
				m.drain()
			}
			assert.Less(t, m.w.head, uint32(1<<31), "the position has wrapped around")
		})
	}
}

func TestRingGrowsOnlyForABacklog(t *testing.T) {
	m := newModelRing(t, requestLen, 3, 0)
	for range 1000 {
		require.True(t, m.write(16))
		m.drain()
	}
	assert.Equal(t, firstExtent, m.w.extent)
	assert.Greater(t, m.w.head, uint32(10*lapLen))

	for _, want := range []int{narrowExtent, requestLen} {
		held := 0
		for range 2 { // it may have to be full once, since it cannot grow behind the reader
			m.drain()
			for held = 0; m.write(1000); held += 1000 {
			}
		}
		assert.Equal(t, want, m.w.extent)
		assert.Greater(t, held, want*3/4)
		m.drain()
		m.w.widen()
	}
}

func TestWriterIgnoresATailThatCannotBe(t *testing.T) {
	m := newModelRing(t, requestLen, 4, 0)
	for m.write(1000) {
	}
	tail := m.w.tail
	for _, wrong := range []uint32{0, tail - line, tail + 8*publishAt + 8, m.w.head + line, m.w.head + lapLen, 1 << 31} {
		m.w.state.tail.Store(uint64(wrong))
		assert.False(t, m.write(1000), "the tail %#x made room", wrong)
	}
	m.drain()
	assert.True(t, m.write(1000))
}

func TestWriterStaysInItsRingWhateverTheTail(t *testing.T) {
	m := newModelRing(t, responseLen, 5, lastLap)
	written := 0
	for range 20_000 {
		m.w.state.tail.Store(uint64(m.w.tail + line*m.random.Uint32N((m.w.head-m.w.tail)/line+2)))
		n := 8 + 8*m.random.IntN(1<<m.random.IntN(12))
		if m.w.reserve(n) != nil {
			m.w.commit(n)
			m.w.publish()
			written++
		}
		require.LessOrEqual(t, offsetOf(m.w.head)+line, responseLen)
	}
	assert.Greater(t, written, 10_000)
}
