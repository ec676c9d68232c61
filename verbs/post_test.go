package verbs_test

import (
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/verbstest"
)

func TestThreeDifferentPostErrorsWithTheIndex(t *testing.T) {
	h := newHost(t)
	a, b := h.pair(verbs.QPConfig{SendDepth: 8, RecvDepth: 8, SendSGE: 1, RecvSGE: 1, Inline: 16})
	sizes, send := a.Cap(), verbs.SendWR{Op: verbs.OpSend} // which waits for a receive

	n, err := a.PostSend(send, verbs.SendWR{Op: verbs.OpSend, Inline: make([]byte, sizes.Inline+1)}, send)
	assert.Equal(t, 1, n)
	refused(t, err, verbs.ErrInlineTooLong, "request 1")
	n, err = a.PostSend(send, send, verbs.SendWR{Op: verbs.OpSend, SGL: make([]verbs.SGE, sizes.SendSGE+1)})
	assert.Equal(t, 2, n)
	refused(t, err, verbs.ErrTooManySGEs, "request 2")
	many := make([]verbs.SendWR, 5*sizes.SendDepth)
	for i := range many {
		many[i] = send
	}
	n, err = a.PostSend(many...)
	assert.Equal(t, sizes.SendDepth-3, n)
	assert.ErrorIs(t, err, verbs.ErrQueueFull)

	n, err = a.PostRecv(verbs.RecvWR{}, verbs.RecvWR{SGL: make([]verbs.SGE, sizes.RecvSGE+1)})
	assert.Equal(t, 1, n)
	refused(t, err, verbs.ErrTooManySGEs, "request 1")
	n, err = a.PostRecv(make([]verbs.RecvWR, 5*sizes.RecvDepth)...)
	assert.Equal(t, sizes.RecvDepth-1, n)
	assert.ErrorIs(t, err, verbs.ErrQueueFull)

	must(b.PostRecv(make([]verbs.RecvWR, sizes.SendDepth)...))
	for range 2 * sizes.SendDepth {
		require.NoError(t, h.next().Err(), "what was accepted still runs")
	}
}

func TestBadRequestsAreNamed(t *testing.T) {
	h := newHost(t, withDevice(func(a *verbs.DeviceAttr) { a.Opcodes &^= 1 << verbs.OpSendInv }))
	other := newHost(t)
	rc, _ := h.pair(verbs.QPConfig{})
	uc, _ := h.pair(verbs.QPConfig{Type: verbs.UC})
	ud := h.qp(verbs.QPConfig{Type: verbs.UD})
	ah, closedAH := must(h.pd.CreateAH(ud.PathTo(ud.Endpoint()))), must(h.pd.CreateAH(ud.PathTo(ud.Endpoint())))
	mw, closedMR := must(h.pd.AllocMW(verbs.MWType2)), must(h.pd.Alloc(8, everyRight))
	require.NoError(t, errors.Join(closedAH.Close(), closedMR.Close()))
	remote, invalid := h.mr.Remote(), verbs.ErrInvalid
	bind := func(b verbs.Bind) verbs.SendWR { return verbs.SendWR{Op: verbs.OpBindMW, Bind: &b} }
	type wr = verbs.SendWR
	for _, c := range []struct {
		qp   *verbs.QP
		wr   wr
		err  error
		text string
	}{
		{h.qp(verbs.QPConfig{}), wr{Op: verbs.OpSend}, invalid, "call Connect first"},
		{rc, wr{Op: 200}, errors.ErrUnsupported, "Opcode(200)"},
		{rc, wr{Op: verbs.OpSendInv}, errors.ErrUnsupported, "SendInv"},
		{rc, wr{Op: verbs.OpSend, Flags: 1 << 9}, errors.ErrUnsupported, "flag 0x200"},
		{rc, wr{SGL: h.sgl(8)}, invalid, "Remote is unset"},
		{rc, wr{SGL: h.sgl(8), Remote: remote.Slice(4090, 16).Slice(8, 8)}, invalid, "sliced out of range"},
		{rc, wr{SGL: h.sgl(9), Remote: remote.Slice(0, 8)}, invalid, "Remote only 8"},
		{rc, wr{Op: verbs.OpSend, SGL: h.sgl(4097)}, invalid, "outside its region"},
		{rc, wr{Op: verbs.OpSend, SGL: h.sgl(1), Inline: []byte{1}}, invalid, "both SGL and Inline"},
		{rc, wr{Op: verbs.OpRead, Inline: []byte{1}, Remote: remote}, invalid, "Read cannot have Inline"},
		{rc, wr{Op: verbs.OpAtomicWrite, SGL: h.sgl(8), Remote: remote}, invalid, "takes no SGL"},
		{rc, wr{Op: verbs.OpAtomicWrite, Inline: make([]byte, 8), Remote: remote}, invalid, "AtomicWrite cannot have Inline"},
		{rc, wr{Op: verbs.OpAtomicWrite, Remote: remote.Slice(0, 4)}, invalid, "Remote only 4"},
		{rc, wr{Op: verbs.OpAtomicWrite}, invalid, "Remote is unset"},
		{uc, wr{Op: verbs.OpAtomicWrite, Remote: remote}, invalid, "UC has only"},
		{rc, wr{Op: verbs.OpFetchAdd, SGL: h.sgl(4), Remote: remote}, invalid, "one SGE of 8 bytes"},
		{rc, wr{Op: verbs.OpBindMW}, invalid, "Bind.Window"},
		{rc, bind(verbs.Bind{Window: mw}), invalid, "Bind.Region"},
		{rc, bind(verbs.Bind{Window: mw, Region: other.mr}), invalid, "another Context"},
		{rc, bind(verbs.Bind{Window: mw, Region: h.mr, Offset: 4090, Length: 8}), invalid, "outside the region"},
		{rc, bind(verbs.Bind{Window: mw, Region: h.mr, Access: verbs.LocalWrite}), invalid, "not a right of a window"},
		{rc, bind(verbs.Bind{Window: mw, Region: closedMR}), verbs.ErrClosed, "Bind.Region"},
		{uc, wr{Op: verbs.OpRead}, invalid, "UC has only"},
		{ud, wr{Op: verbs.OpWrite}, invalid, "UD has only Send|SendImm"},
		{ud, wr{Op: verbs.OpSend}, invalid, "needs AH"},
		{ud, wr{Op: verbs.OpSend, AH: closedAH}, verbs.ErrClosed, "AH"},
		{ud, wr{Op: verbs.OpSend, AH: must(other.pd.CreateAH(ah.Attr()))}, invalid, "another Context"},
		{ud, wr{Op: verbs.OpSend, AH: ah, RemoteQPN: 1 << 24}, invalid, "24 bits"},
	} {
		n, err := c.qp.PostSend(c.wr)
		assert.Zero(t, n)
		refused(t, err, c.err, c.text)
	}
	refused(t, errOf(h.qp(verbs.QPConfig{StayInReset: true}).PostRecv(verbs.RecvWR{})), invalid, "RESET")
	refused(t, errOf(h.qp(verbs.QPConfig{SRQ: must(h.pd.CreateSRQ(verbs.SRQConfig{}))}).PostRecv(verbs.RecvWR{})), invalid, "post to the SRQ")
	refused(t, errOf(h.cq.Wait(t.Context(), nil)), invalid, "no room")
	assert.Empty(t, h.polled())
}

func TestEachFieldReachesThePeer(t *testing.T) {
	p := verbstest.NewPair(t)
	a, b := p.A.MR, p.B.MR
	must(p.B.QP.PostRecv(verbs.RecvWR{ID: 9, SGL: []verbs.SGE{b.Slice(100, 2), b.Slice(200, 9)}}))
	payload, word := []byte("inline"), b.Remote().Slice(8, 8)
	must(p.A.QP.PostSend(
		verbs.SendWR{Op: verbs.OpSendImm, Imm: 0x01020304, Inline: payload, Flags: verbs.Unsignaled},
		verbs.SendWR{ID: 1, Op: verbs.OpFetchAdd, Operand: 5, SGL: []verbs.SGE{a.Slice(0, 8)}, Remote: word},
		verbs.SendWR{ID: 2, Op: verbs.OpCompareSwap, Compare: 5, Operand: 7, SGL: []verbs.SGE{a.Slice(8, 8)}, Remote: word},
		verbs.SendWR{ID: 3, Op: verbs.OpRead, Flags: verbs.Fence, SGL: []verbs.SGE{a.Slice(16, 8)}, Remote: word},
	))
	clear(payload)
	for id := range uint64(3) {
		wc := p.A.Next()
		require.Equal(t, []any{id + 1, nil}, []any{wc.ID, wc.Err()})
	}
	assert.Equal(t, []byte{0, 5, 7}, []byte{a.Bytes()[0], a.Bytes()[8], a.Bytes()[16]})
	wc := p.B.Next()
	assert.Equal(t, []uint32{9, 6, 0x01020304}, []uint32{uint32(wc.ID), wc.Len, wc.Imm})
	assert.Equal(t, "inline", string(b.Bytes()[100:102])+string(b.Bytes()[200:204]))
}

func TestUncheckedMistakesFailInTheCompletion(t *testing.T) {
	h := newHost(t)
	bind := func(offset, length int) verbs.SendWR {
		mw := must(h.pd.AllocMW(verbs.MWType2))
		return verbs.SendWR{Op: verbs.OpBindMW, Bind: &verbs.Bind{Window: mw, Region: h.mr, Offset: offset, Length: length}}
	}
	add := func(length int) verbs.SendWR {
		return verbs.SendWR{Op: verbs.OpFetchAdd, SGL: []verbs.SGE{h.mr.Slice(0, length)}, Remote: h.mr.Remote()}
	}
	for name, c := range map[string]struct {
		wr   verbs.SendWR
		want verbs.Status
	}{
		"bind before the region": {bind(-1, 8), verbs.StatusWindowBind},
		"bind beyond the region": {bind(1, h.mr.Len()), verbs.StatusWindowBind},
		"bind of a huge length":  {bind(8, -1), verbs.StatusWindowBind},
		"short atomic":           {add(7), verbs.StatusLocalLength},
		"long atomic":            {add(9), verbs.StatusLocalLength},
		"no Remote":              {verbs.SendWR{Op: verbs.OpWrite, Inline: []byte("x")}, verbs.StatusRemoteAccess},
	} {
		qp, _ := h.pair(verbs.QPConfig{})
		require.ErrorIs(t, errOf(qp.PostSend(c.wr)), verbs.ErrInvalid, name)
		c.wr.Flags = verbs.Unchecked
		require.NoError(t, errOf(qp.PostSend(c.wr)), name)
		assert.Equal(t, c.want, h.next().Status, name)
	}
}

func TestUncheckedOpcodeReachesOnlyADeviceThatChecks(t *testing.T) {
	h := newHost(t, strict(t))
	qp := h.qp(verbs.QPConfig{Type: verbs.UD})
	ah := must(h.pd.CreateAH(qp.PathTo(qp.Endpoint())))
	read := verbs.SendWR{Op: verbs.OpRead, Flags: verbs.Unchecked}
	must(qp.PostSend(verbs.SendWR{Op: verbs.OpSend, AH: ah, RemoteQPN: qp.Num()}, read))
	assert.NoError(t, h.next().Err())
	assert.Equal(t, verbs.StatusLocalQPOperation, h.next().Status)
	assert.NoError(t, ah.Close())

	h = newHost(t, withDevice(func(a *verbs.DeviceAttr) { a.Features &^= verbs.FeatureChecksRequests }))
	refused(t, errOf(h.qp(verbs.QPConfig{Type: verbs.UD}).PostSend(read)), verbs.ErrInvalid, "UD has only")
}

func TestARefusedBindLeavesTheWindowAlone(t *testing.T) {
	p := verbstest.NewPair(t)
	mw := must(p.B.PD.AllocMW(verbs.MWType1))
	bind := verbs.SendWR{Op: verbs.OpBindMW, Bind: &verbs.Bind{Window: mw, Region: p.B.MR, Offset: 16, Length: 2, Access: verbs.RemoteWrite}}
	before := mw.Remote()
	p.B.FailNext("PostSend", verbs.ErrQueueFull)
	require.ErrorIs(t, errOf(p.B.QP.PostSend(bind, bind)), verbs.ErrQueueFull)
	assert.Equal(t, before, mw.Remote())

	must(p.B.QP.PostSend(bind, bind))
	require.NoError(t, errors.Join(p.B.Next().Err(), p.B.Next().Err()))
	must(p.A.QP.PostSend(verbs.SendWR{Inline: []byte("ok"), Remote: mw.Remote()}))
	require.NoError(t, p.A.Next().Err())
	assert.Equal(t, "ok", string(p.B.MR.Bytes()[16:18]))
}

func TestPostAndPollDoNotAllocate(t *testing.T) {
	h := newHost(t)
	a, b := h.pair(verbs.QPConfig{RecvDepth: 1})
	srq := must(h.pd.CreateSRQ(verbs.SRQConfig{}))
	ud := h.qp(verbs.QPConfig{Type: verbs.UD, SRQ: srq})
	ah, mw := must(h.pd.CreateAH(ud.PathTo(ud.Endpoint()))), must(h.pd.AllocMW(verbs.MWType1))
	ctx, mr := patience(t), h.mr
	complete := func(want int, wait bool) {
		var wcs [4]verbs.WC
		for want > 0 && ctx.Err() == nil {
			n := must(h.cq.Poll(wcs[:]))
			if wait && n == 0 {
				n = must(h.cq.Wait(ctx, wcs[:]))
			}
			for _, wc := range wcs[:n] {
				want -= must(1, wc.Err())
			}
		}
	}
	send := func() {
		payload := [8]byte{1}
		must(b.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{mr.Slice(0, 8)}}))
		must(a.PostSend(verbs.SendWR{Op: verbs.OpSend, Inline: payload[:]}))
	}
	full, _ := h.pair(verbs.QPConfig{RecvDepth: 1})
	must(full.PostRecv(make([]verbs.RecvWR, full.Cap().RecvDepth)...))
	for name, round := range map[string]func(){
		"send and poll": func() { send(); complete(2, false) },
		"send and wait": func() { send(); complete(2, true) },
		"a batch": func() {
			must(a.PostSend(
				verbs.SendWR{Op: verbs.OpWrite, SGL: []verbs.SGE{mr.Slice(0, 8), mr.Slice(8, 8)}, Remote: mr.Remote().Slice(64, 16)},
				verbs.SendWR{Op: verbs.OpRead, SGL: []verbs.SGE{mr.Slice(128, 8)}, Remote: mr.Remote()},
				verbs.SendWR{Op: verbs.OpBindMW, Bind: &verbs.Bind{Window: mw, Region: mr, Length: 8}},
				verbs.SendWR{Op: verbs.OpAtomicWrite, Remote: mr.Remote().Slice(256, 8)},
			))
			complete(4, false)
		},
		"a datagram": func() {
			must(srq.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{mr.SGE()}}))
			must(ud.PostSend(verbs.SendWR{Op: verbs.OpSend, AH: ah, RemoteQPN: ud.Num(), QKey: verbs.DefaultQKey}))
			complete(2, false)
		},
		"a full queue": func() {
			if !errors.Is(errOf(full.PostRecv(verbs.RecvWR{})), verbs.ErrQueueFull) {
				t.Error("the queue is not full")
			}
		},
	} {
		assert.Zero(t, testing.AllocsPerRun(200, round), name)
	}
	require.NoError(t, ctx.Err())
}

func TestEachCompletionGoesToOneWaiter(t *testing.T) {
	h := newHost(t, strict(t))
	a, _ := h.pair(verbs.QPConfig{})
	const workers, each = 4, 30
	var ids sync.Map
	var all sync.WaitGroup
	for worker := range uint64(workers) {
		all.Go(func() {
			for i := range uint64(each) {
				must(a.PostSend(verbs.SendWR{ID: worker*each + i}))
				_, twice := ids.Swap(h.next().ID, nil)
				assert.False(t, twice)
			}
		})
	}
	all.Wait()
	assert.Empty(t, h.polled())
}

func TestAnOverrunComesAfterWhatFitted(t *testing.T) {
	h := newHost(t)
	h.cq = must(h.hca.CreateCQ(verbs.CQConfig{Depth: 2}))
	qp := h.qp(verbs.QPConfig{})
	must(qp.PostRecv(make([]verbs.RecvWR, h.cq.Depth()+1)...))
	move(t, qp, verbs.StateError)
	assert.Same(t, h.cq, h.awaitEvent(verbs.EventCQError).CQ)
	assert.Len(t, h.polled(), h.cq.Depth())
	assert.ErrorIs(t, errOf(h.cq.Wait(patience(t), make([]verbs.WC, 1))), verbs.ErrOverrun)
	assert.ErrorIs(t, h.cq.WaitNotification(patience(t)), verbs.ErrOverrun)
}
