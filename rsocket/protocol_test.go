package rsocket

import (
	"encoding/binary"
	"io"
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
