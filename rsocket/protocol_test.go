package rsocket

import (
	"encoding/binary"
	"io"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/verbs"
)

func TestAPeerOfAnotherProtocolIsRejected(t *testing.T) {
	ln := listen(t, Config{})
	_, err := cm.Dial(t.Context(), ln.Addr().String(), cm.WithPrivateData([]byte("GET /")))
	require.ErrorIs(t, err, syscall.ECONNREFUSED)
	conn, err := Dial(t.Context(), ln.Addr().String())
	require.NoError(t, err, "the listener goes on")
	require.NoError(t, conn.Close())
}

func TestAPeerThatBreaksTheProtocol(t *testing.T) {
	grant := func(c *Conn, length uint64) verbs.SendWR {
		b := make([]byte, slotLen)
		putSlot(b, binary.LittleEndian, verbs.RemoteBuffer{Addr: 1, Length: length})
		slots := c.stream.peer.slots
		return verbs.SendWR{Op: verbs.OpWriteImm, Imm: opCredits << opShift, Inline: b, Remote: verbs.RemoteBuffer{Addr: slots.Addr, RKey: slots.RKey}}
	}
	for name, bad := range map[string]func(*Conn) verbs.SendWR{
		"more data than room": func(*Conn) verbs.SendWR { return verbs.SendWR{Op: verbs.OpWriteImm, Imm: defaultBufferSize + 1} },
		"unknown operation":   func(*Conn) verbs.SendWR { return verbs.SendWR{Op: verbs.OpWriteImm, Imm: 2 << opShift} },
		"a send":              func(*Conn) verbs.SendWR { return verbs.SendWR{Op: verbs.OpSend} },
		"a third grant":       func(c *Conn) verbs.SendWR { return grant(c, 100) },
	} {
		t.Run(name, func(t *testing.T) {
			a, b := pipe(t, Config{}, Config{})
			wr := bad(a)
			wr.Flags = verbs.Unsignaled
			_, err := a.stream.qp.PostSend(wr)
			require.NoError(t, err)
			_, err = io.ReadAll(b)
			assert.ErrorIs(t, err, ErrProtocol)
		})
	}
}

func FuzzHello(f *testing.F) {
	f.Add(hello{order: binary.BigEndian, credits: 1, slots: verbs.RemoteBuffer{Length: 2}, first: verbs.RemoteBuffer{Length: 1}}.encode())
	f.Add([]byte{1})
	f.Fuzz(func(t *testing.T, b []byte) {
		h, err := decodeHello(b)
		if err != nil {
			require.ErrorIs(t, err, ErrProtocol)
			return
		}
		again, err := decodeHello(h.encode())
		require.NoError(t, err)
		require.Equal(t, h, again)
	})
}

// FuzzMessages gives a stream any messages, between reads. A record of the script
// is how much to read first, the immediate data, and a slot, which is written
// unless it is all zeros.
func FuzzMessages(f *testing.F) {
	const recordLen = 2 + 4 + slotLen
	record := func(read uint16, op, value uint32, grant uint64) []byte {
		b := make([]byte, recordLen)
		binary.BigEndian.PutUint16(b, read)
		binary.BigEndian.PutUint32(b[2:], op<<opShift|value)
		putSlot(b[6:], binary.LittleEndian, verbs.RemoteBuffer{Length: grant})
		return b
	}
	f.Add(slices.Concat(record(0, opData, 3000, 0), record(2500, opData, 3000, 0), record(9000, opData, 4097, 0)))
	f.Add(slices.Concat(record(0, opCredits, 7, 0), record(0, opCredits, 9, 100), record(0, opCredits, 9, 100)))
	f.Add(slices.Concat(record(0, opIOMap, 0, 0), record(0, opControl, controlShutdown, 0), record(0, opData, 1, 0)))
	const size = minBufferSize
	buffers, err := newBuffers(openContext(f, "rxe:"), size)
	require.NoError(f, err)
	buf := make([]byte, 1<<16)
	f.Fuzz(func(t *testing.T, script []byte) {
		s := &stream{memory: memory{buffers: buffers, fixed: true}, nextSlot: 1, grants: []verbs.RemoteBuffer{{Length: size / 2}}}
		s.in.memory = &s.memory
		var delivered, taken uint64
		for ; len(script) >= recordLen; script = script[recordLen:] {
			taken += uint64(s.in.take(buf[:binary.BigEndian.Uint16(script)]))
			for s.in.grantDue() {
				_, err := s.in.grant()
				require.NoError(t, err)
			}
			wc := verbs.WC{Op: verbs.WCRecvWriteImm, Imm: binary.BigEndian.Uint32(script[2:])}
			if written := script[6:recordLen]; [slotLen]byte(written) != [slotLen]byte{} {
				wc.Len = uint32(copy(buffers.in.Bytes()[s.nextSlot*slotLen:], written))
			}
			if err := s.receive(&wc); err != nil {
				require.ErrorIs(t, err, ErrProtocol)
				break
			}
			if wc.Imm>>opShift == opData {
				delivered += uint64(wc.Imm)
			}
			require.LessOrEqual(t, delivered-taken, uint64(size), "unread bytes were overwritten")
			require.LessOrEqual(t, len(s.grants), slotCount)
			require.False(t, slices.ContainsFunc(s.grants, func(g verbs.RemoteBuffer) bool { return g.Length == 0 }), "a Write would spin")
		}
		require.Equal(t, delivered, taken+uint64(s.in.take(buf)))
	})
}
