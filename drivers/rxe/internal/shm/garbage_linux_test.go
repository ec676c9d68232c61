package shm

import (
	"bytes"
	"math/rand/v2"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/rxe/internal/queue"
	"github.com/verbena/verbena/verbs/driver"
)

// forgeRecord publishes a long record in a ring, with size in its header.
func forgeRecord(w *writer, op driver.Opcode, flags uint8, size int) []byte {
	b := w.reserve(longHeader)
	clear(b)
	putShortHeader(b, op, flags|wholeMessage, size, 0)
	w.commit(len(b))
	w.publish()
	return b
}

func forgeFrame(w *writer, length uint32) { w.advance(length, w.head+line) }

func TestGarbageInARingMakesTheQPFallBack(t *testing.T) {
	loan := func(file int, offset uint64, size int) func(*writer) {
		return func(w *writer) { putLoan(forgeRecord(w, driver.OpRead, flagLong|flagLent, 0), file, offset, size) }
	}
	for name, forge := range map[string]func(w *writer){
		"an empty frame":             func(w *writer) { forgeFrame(w, frameHeader) },
		"half a header":              func(w *writer) { forgeFrame(w, frameHeader+4) },
		"a frame beyond the ring":    func(w *writer) { forgeFrame(w, requestLen) },
		"the longest frame":          func(w *writer) { forgeFrame(w, 1<<32-1) },
		"a payload beyond its frame": func(w *writer) { forgeRecord(w, driver.OpSend, 0, line) },
		"a loan with a short header": func(w *writer) { forgeRecord(w, driver.OpSend, flagLent, 0) },
		"a loan of no file":          loan(1, 0, 8),
		"a loan beyond the files":    loan(maxFiles, 0, 8),
		"a loan beyond its file":     loan(0, 2*maxLent-4, 8),
		"a loan that wraps around":   loan(0, 1<<64-4, 8),
		"a loan that is too long":    loan(0, 0, maxLent+8),
		"a turn at the start": func(w *writer) {
			start := nextLap(w.head)
			headerAt(w.data, start).Store(turnMark<<32 | uint64(tagOf(start)))
			forgeFrame(w, turnMark)
		},
	} {
		for _, ring := range []string{"requests", "responses"} {
			t.Run(name+"/"+ring, func(t *testing.T) {
				r, a, b := newRig(t)
				read := transfer(driver.OpRead, r.a.newLent(2*maxLent), r.b.newLent(2*maxLent), 8)
				a.post(read)
				r.settle()
				expect(t, a.sends, success)
				if ring == "requests" {
					forge(&a.out.requests)
				} else {
					forge(&b.in.responses)
				}
				a.post(read)
				r.settle()
				expect(t, a.sends)
				assert.True(t, a.fellBack)
				assert.EqualValues(t, 1, r.a.count.corrupt+r.b.count.corrupt)
				assert.Equal(t, driver.StateRTS, b.State)
			})
		}
	}
}

func TestGarbageInTheWordsOfAChannel(t *testing.T) {
	t.Run("an ACK of what was not sent", func(t *testing.T) {
		_, a, _ := newRig(t)
		a.post(inlineSend(""))
		a.out.channel.requests.tail.Store((reported | firstPSN + 2) << 32)
		a.Collect()
		expect(t, a.sends)
		assert.True(t, a.fellBack)
	})
	t.Run("an unknown status", func(t *testing.T) {
		_, a, _ := newRig(t)
		a.post(inlineSend(""), inlineSend(""))
		a.out.channel.status.Store(1<<32 - 1)
		a.Collect()
		expect(t, a.sends, driver.StatusBadResponse, driver.StatusFlushed)
	})
	t.Run("an unknown RNR timer", func(t *testing.T) {
		_, a, _ := newRig(t)
		a.post(inlineSend(""))
		a.out.channel.rnr.Store(1<<32 - 1)
		a.Collect()
		assert.LessOrEqual(t, a.RNRWait(), driver.RNRDelay(0))
	})
	t.Run("every bit of the bells", func(t *testing.T) {
		r, a, _ := newRig(t)
		for _, h := range []*host{r.a, r.b} {
			ours := h.onlyLink().ours
			for i := range ours.bell {
				ours.bell[i].Store(1<<64 - 1)
			}
			ours.summary.Store(1<<64 - 1)
		}
		a.post(driver.SendWR{Op: driver.OpWrite})
		r.settle()
		expect(t, a.sends, success)
	})
}

// targets returns the parts of a link that the first channel from side 0 depends on.
func targets(l *link) [][]byte {
	slot := l.slot(0, 0)
	parts := [][]byte{slot[:ringStart], slot[ringStart:][:8*line], slot[requestLen+ringStart:][:4*line]}
	var s side
	for _, start := range []int{0, grain / 2} {
		mem := l.mem[start:]
		// Only the offsets of the fields are used.
		parts = append(parts, mem[:16], mem[unsafe.Offsetof(s.summary):][:24], mem[unsafe.Offsetof(s.offers):][:32], mem[unsafe.Offsetof(s.mapped):][:16])
	}
	return parts
}

// A step of a script has a port to run, a target, the index of a word in that, and a
// mask to flip its bits with.
const stepLen = 7

func FuzzLink(f *testing.F) {
	f.Add([]byte{})
	random := rand.New(rand.NewPCG(1, 0))
	for range 150 {
		var script []byte
		for range 1 + random.IntN(12) {
			script = append(script, byte(random.IntN(3)), byte(random.IntN(3+8*random.IntN(2))), byte(random.Uint32()))
			script = native.AppendUint32(script, []uint32{1 << random.IntN(32), random.Uint32()}[random.IntN(2)])
		}
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		const size = 2 * MinLent
		r, a, b := newRig(t)
		local, remote := r.a.newLent(size), r.b.newLent(size)
		// The peer has no right to this, although it is given the key.
		private := &region{mem: make([]byte, size)}
		r.b.group.Register(&private.Region, new(queue.PD), private.mem, 0, everyRight)
		for range 4 {
			b.receive(remote.sgl(0, size))
		}
		wrs := []driver.SendWR{
			inlineSend("short"), transfer(driver.OpWriteImm, local, remote, 40), transfer(driver.OpSend, local, remote, size),
			transfer(driver.OpFetchAdd, local, remote, 8), transfer(driver.OpRead, local, remote, 24),
			transfer(driver.OpRead, local, remote, size), inlineSend("last"), transfer(driver.OpWrite, local, private, 8),
		}
		for i := range wrs {
			wrs[i].ID = uint64(i)
		}
		a.post(wrs...)

		parts := targets(r.a.onlyLink())
		for ; len(script) >= stepLen; script = script[stepLen:] {
			if h := []*host{nil, r.a, r.b}[script[0]%3]; h != nil {
				h.run()
			}
			part := parts[int(script[1])%len(parts)]
			word := part[4*int(script[2])%len(part):]
			native.PutUint32(word, native.Uint32(word)^native.Uint32(script[3:]))
		}
		r.settle()
		r.now += time.Second
		r.settle()

		// Garbage can also stall a channel, which the lane's timeout ends.
		a.FallBack(true)
		assert.True(t, a.fellBack || a.State == driver.StateError)
		a.enter(driver.StateError)
		b.enter(driver.StateError)
		r.settle()
		wcs := poll(a.sends)
		require.Len(t, wcs, len(wrs))
		for i, wc := range wcs {
			assert.EqualValues(t, i, wc.ID)
			assert.False(t, i > 0 && wcs[i-1].Status != success && wc.Status != driver.StatusFlushed, "request %d follows an error", i)
		}
		assert.Len(t, poll(b.recvs), 4)
		assert.True(t, bytes.Equal(make([]byte, size), private.mem))
	})
}
