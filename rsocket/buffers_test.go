package rsocket

import (
	"bytes"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/internal/faults"
	"github.com/verbena/verbena/verbs"
)

// reusing returns a connection whose server has the buffers of an earlier one,
// whose peer had filled them, and that peer's first grant.
func reusing(t *testing.T, client, server Config) (a, b *Conn, formerGrant verbs.RemoteBuffer) {
	eventually(t, "buffers are reused", func() bool {
		former, served := pipe(t, client, server)
		formerGrant = former.stream.peer.first
		require.NoError(t, write(former, bytes.Repeat([]byte("secret.."), defaultBufferSize/8))())
		require.NoError(t, former.Close())
		require.NoError(t, served.Close())
		a, b = pipe(t, client, server)
		return b.stream.memory.buffers == served.stream.memory.buffers
	})
	return a, b, formerGrant
}

// postRaw sends a request behind the stream's back.
func postRaw(t *testing.T, c *Conn, wr verbs.SendWR) {
	wr.Flags = verbs.Unsignaled
	_, err := c.stream.qp.PostSend(wr)
	require.NoError(t, err)
}

func TestAPeerThatAnnouncesWhatItNeverWroteGetsZeros(t *testing.T) {
	a, b, _ := reusing(t, on(t, "rxe:path=udp"), on(t, "rxe:path=udp"))
	postRaw(t, a, verbs.SendWR{Op: verbs.OpWriteImm, Imm: opData<<opShift | defaultBufferSize})
	got := make([]byte, defaultBufferSize)
	_, err := io.ReadFull(b, got)
	require.NoError(t, err)
	assert.Equal(t, len(got), bytes.Count(got, []byte{0}))
}

func TestAFormerPeerCannotReachReusedBuffers(t *testing.T) {
	client, server := on(t, "rxe:path=udp"), on(t, "rxe:path=udp")
	a, b, formerGrant := reusing(t, client, server)
	require.NoError(t, write(a, []byte("intact"))())
	b.until(t, "it has arrived", b.stream.in.readable)

	former, _ := pipe(t, client, server)
	postRaw(t, former, verbs.SendWR{Op: verbs.OpWrite, Inline: []byte("forged"), Remote: formerGrant})
	require.ErrorIs(t, readByte(former)(), verbs.StatusRemoteAccess)
	got := make([]byte, 6)
	_, err := io.ReadFull(b, got)
	require.NoError(t, err)
	assert.Equal(t, "intact", string(got))
}

func TestTuner(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct {
		name           string
		from           int
		segment, stall time.Duration
		periods, want  int
	}{
		{"a round trip after each segment", 0, ms, ms / 2, 2, 2},
		{"a long round trip after each segment", 0, 10 * ms, 8 * ms, 1, tunerPeriod / slotCount},
		{"up to the limit", 0, 10 * ms, 8 * ms, 20, maxDoublings},
		{"short stalls", 1, 10 * ms, ms, 5, 1},
		{"a slow reader", 0, 10 * ms, 0, 5, 0},
		{"a peer that pauses", 0, 2 * time.Second, time.Second, 5, 0},
		{"a trickle", 3, time.Second, 0, 2, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			tuner, now := tuner{doublings: c.from}, time.Unix(1, 0)
			tuner.segmentRead(now)
			for range c.periods * tunerPeriod {
				now = now.Add(c.segment)
				tuner.stall(c.stall)
				tuner.segmentRead(now)
			}
			assert.Equal(t, c.want, tuner.doublings)
		})
	}
}

// longPath returns a connection whose receiver's grants take 2 ms to arrive.
func longPath(t *testing.T, bufferSize int) (sender, receiver *Conn) {
	hca := openContext(t, "rxe:path=udp")
	server := on(t, "rxe:path=udp")
	server.BufferSize = bufferSize
	sender, receiver = pipe(t, Config{BufferSize: bufferSize, Options: []cm.Option{cm.WithDevice(hca)}}, server)
	impair(t, hca, faults.Network{Delay: 2 * time.Millisecond})
	return sender, receiver
}

// transfer sends some megabytes, and checks them.
func transfer(t *testing.T, from, to *Conn) {
	want := randomBytes(3<<20 + 1)
	written := later(write(from, want))
	got := make([]byte, len(want))
	_, err := io.ReadFull(to, got)
	require.NoError(t, err)
	require.NoError(t, written())
	require.True(t, bytes.Equal(want, got))
}

func grownBy(c *Conn) int64 { return c.stream.memory.device.grown.Load() }

func TestDefaultBuffersGrowOnALongPath(t *testing.T) {
	a, b := longPath(t, 0)
	eventually(t, "both have grown", func() bool {
		transfer(t, a, b)
		return grownBy(a) > 0 && grownBy(b) > 0
	})
	transfer(t, a, b)
	eventually(t, "the idle send buffer has shrunk", func() bool { return grownBy(a) == 0 })
	transfer(t, a, b)
	require.NoError(t, a.Close())
	require.NoError(t, b.Close())
	assert.Zero(t, grownBy(a)+grownBy(b))
}

func TestBuffersOfASetSizeStay(t *testing.T) {
	a, b := longPath(t, defaultBufferSize)
	transfer(t, a, b)
	assert.Zero(t, grownBy(a)+grownBy(b))
}

func TestSegmentsChangeSizeInMidStream(t *testing.T) {
	a, b := pipe(t, on(t, "rxe:"), on(t, "rxe:"))
	for _, doublings := range []int{3, 1, maxDoublings, 0, 2} {
		b.until(t, "set", func() bool {
			b.stream.in.tuner = tuner{doublings: doublings}
			return true
		})
		transfer(t, a, b)
	}
}

func TestATransferGoesOnWithoutRoomToGrow(t *testing.T) {
	a, b := longPath(t, 0)
	for _, c := range []*Conn{a, b} {
		require.True(t, c.stream.memory.device.reserve(growthBudget))
	}
	transfer(t, a, b)
	assert.EqualValues(t, 2*growthBudget, grownBy(a)+grownBy(b))
}
