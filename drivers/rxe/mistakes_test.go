package rxe_test

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/verbstest"
)

// Where the specification leaves a choice, a program's mistake ends as on an adapter.

func TestKeyOfAResultIsCheckedWhenTheResponseComes(t *testing.T) {
	cases := map[string]struct {
		op    verbs.Opcode
		spoil func(*verbs.RemoteBuffer)
		want  verbs.Status
		word  uint64
	}{
		"read":                    {verbs.OpRead, func(*verbs.RemoteBuffer) {}, verbs.StatusLocalProtection, 0},
		"read, wrong remote key":  {verbs.OpRead, func(r *verbs.RemoteBuffer) { r.RKey++ }, verbs.StatusRemoteAccess, 0},
		"add":                     {verbs.OpFetchAdd, func(*verbs.RemoteBuffer) {}, verbs.StatusLocalProtection, 5},
		"swap, wrong remote key":  {verbs.OpCompareSwap, func(r *verbs.RemoteBuffer) { r.RKey++ }, verbs.StatusRemoteAccess, 0},
		"add, misaligned address": {verbs.OpFetchAdd, func(r *verbs.RemoteBuffer) { r.Addr++ }, verbs.StatusRemoteInvalidRequest, 0},
	}
	onBothPaths(t, func(t *testing.T, options string) {
		for name, c := range cases {
			t.Run(name, func(t *testing.T) {
				p := verbstest.Config{Options: options}.NewPair(t)
				copy(p.A.MR.Bytes(), "as it is")
				wr := verbs.SendWR{Op: c.op, SGL: sgl(p.A.MR, 0, 8), Remote: p.B.MR.Remote(), Operand: 5}
				wr.SGL[0].LKey++
				c.spoil(&wr.Remote)
				post(t, p.A.QP, wr)
				assert.Equal(t, c.want, p.A.Next().Status)
				require.NoError(t, p.B.QP.Close())
				assert.Equal(t, c.word, binary.NativeEndian.Uint64(p.B.MR.Bytes()))
				assert.Equal(t, "as it is", string(p.A.MR.Bytes()[:8]))
			})
		}
	})
}

func TestWriteWithImmediateAndAWrongKeyFailsItsReceive(t *testing.T) {
	onBothPaths(t, func(t *testing.T, options string) {
		p := verbstest.Config{Options: options}.NewPair(t)
		expect(t, p.B.QP)
		wr := verbs.SendWR{Op: verbs.OpWriteImm, SGL: sgl(p.A.MR, 0, 8), Remote: p.B.MR.Remote()}
		wr.Remote.RKey++
		post(t, p.A.QP, wr)
		assert.Equal(t, verbs.StatusRemoteAccess, p.A.Next().Status)
		assert.Equal(t, verbs.StatusLocalAccess, p.B.Next().Status)
		assert.EqualValues(t, 1, counter(p.B.Context, "access_errors"))
	})
}

func TestLongDatagramLeavesTheReceiveToTheNext(t *testing.T) {
	const room = verbs.GRHLen + 4
	a, b := newHost(t, "", 4096), newHost(t, "", 4096)
	l := newLink(t, "", a, b, verbs.QPConfig{Type: verbs.UD, RecvDepth: 1})
	expect(t, l.b, b.mr.Slice(0, room))
	l.post(t, verbs.SendWR{Op: verbs.OpSend, Inline: []byte("large")})
	awaitCounter(t, b.Context, "drop_too_long", 1)
	expect(t, l.b, b.mr.Slice(100, room)) // into the slot that the first has left
	l.post(t, verbs.SendWR{Op: verbs.OpSend, Inline: []byte("fits")})
	assert.EqualValues(t, room, succeeded(t, await(t, l.b.RecvCQ())).Len)
	assert.Equal(t, "fits", string(b.mr.Bytes()[verbs.GRHLen:room]))
}

func TestLongDatagramFailsAReceiveOfAnSRQ(t *testing.T) {
	a, b := newHost(t, "", 4096), newHost(t, "", 4096)
	srq := must(b.pd.CreateSRQ(verbs.SRQConfig{}))
	l := join(t, "", a.loneQP(verbs.QPConfig{Type: verbs.UD}), b.loneQP(verbs.QPConfig{Type: verbs.UD, SRQ: srq}))
	receive := verbs.RecvWR{SGL: sgl(b.mr, 0, verbs.GRHLen+4)}
	must(srq.PostRecv(receive, receive))
	l.post(t, verbs.SendWR{Op: verbs.OpSend, Inline: []byte("large")}, verbs.SendWR{Op: verbs.OpSend, Inline: []byte("fits")})
	assert.Equal(t, verbs.StatusLocalLength, await(t, l.b.RecvCQ()).Status)
	succeeded(t, await(t, l.b.RecvCQ()))
}
