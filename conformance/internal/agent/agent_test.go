package agent

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/conformance/internal/suite"
	_ "github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/filter"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/rig/leakcheck"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs/driver"
)

func TestMain(m *testing.M) { leakcheck.Main(m) }

// lent is an agent, and a client that has made one of most things on it.
type lent struct {
	*Agent
	client                   *client
	counter                  *filter.Counter
	hca, pd, cq, qp, mr, far driver.Handle // far is a CQ of another context
}

// device has no address handles or groups, and so can be made to send nowhere
// by one request.
func device(t testing.TB) iface.Provider {
	dev, err := registry.Open(t.Context(), "rxe:")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, dev.Close()) })
	return iface.Filter(dev, driver.Def.Wrap(func(table *driver.Table) { table.CreateAH, table.AttachMulticast = nil, nil }))
}

func lend(t *testing.T, dev iface.Provider) *lent {
	l := &lent{counter: filter.Count(dev)}
	var err error
	l.Agent, err = New(l.counter, suite.Address{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, l.Close()) })
	l.client = &client{remote: l.Agent, limit: time.Minute, stream: newStream()}
	_, err = l.client.exchange([]byte(beginRequest))
	require.NoError(t, err)
	create := func(call string, req request, in ...driver.Handle) driver.Handle {
		handle, err := l.client.create(call, req, in...)
		require.NoError(t, err, call)
		return handle
	}
	l.hca = create("OpenContext", request{})
	l.pd = create("AllocPD", request{}, l.hca)
	l.cq = create("CreateCQ", request{CQ: driver.CQConfig{Depth: 4}}, l.hca)
	l.mr = create("Alloc", request{N: 100, Access: driver.LocalWrite}, l.pd)
	l.qp = create("CreateQP", request{QP: l.config(l.cq)}, l.pd)
	l.far = create("CreateCQ", request{CQ: driver.CQConfig{Depth: 4}}, create("OpenContext", request{}))
	return l
}

func (l *lent) config(recvCQ driver.Handle) driver.QPConfig {
	return driver.QPConfig{Type: driver.RC, SendCQ: l.cq, RecvCQ: recvCQ, Cap: driver.QPCap{SendDepth: 1, RecvDepth: 1, SendSGE: 1, RecvSGE: 1}}
}

// refuses checks that the agent turns a request down without calling the driver.
func (l *lent) refuses(t *testing.T, why string, want error, call string, req request, object driver.Handle) {
	before := l.counter.Counts()
	assert.ErrorIs(t, l.client.do(call, req, object), want, why)
	assert.Equal(t, before, l.counter.Counts(), why)
}

func TestAClientIsHeldToWhatADriverMayAssume(t *testing.T) {
	l := lend(t, device(t))
	sends := func(wr driver.SendWR) request { return request{Sends: []driver.SendWR{wr}} }
	l.refuses(t, "an unknown call", errors.ErrUnsupported, "Reboot", request{}, l.hca)
	l.refuses(t, "an unknown handle", driver.ErrInvalid, "AllocPD", request{}, id(99))
	l.refuses(t, "a handle of the wrong kind", driver.ErrInvalid, "AllocPD", request{}, l.cq)
	l.refuses(t, "handles of two contexts", driver.ErrInvalid, "CreateQP", request{QP: l.config(l.far)}, l.pd)
	l.refuses(t, "a CQ in use", driver.ErrBusy, "Destroy", request{}, l.cq)
	l.refuses(t, "a deep queue", driver.ErrLimit, "CreateCQ", request{CQ: driver.CQConfig{Depth: maxDepth + 1}}, l.hca)
	l.refuses(t, "a large region", driver.ErrLimit, "Alloc", request{N: maxRegion + 1}, l.pd)
	l.refuses(t, "bytes before a region", driver.ErrInvalid, "Read", request{Offset: -1, N: 1}, l.mr)
	l.refuses(t, "bytes after a region", driver.ErrInvalid, "Write", request{Offset: 100 + Slack, Data: []byte{1}}, l.mr)
	l.refuses(t, "a send in RESET", driver.ErrInvalid, "PostSend", sends(driver.SendWR{Op: driver.OpSend}), l.qp)
	l.refuses(t, "a receive in RESET", driver.ErrInvalid, "PostRecv", request{Recvs: []driver.RecvWR{{ID: 1}}}, l.qp)
	l.refuses(t, "a drain outside ERR", driver.ErrInvalid, "DrainQP", request{}, l.qp)

	table := l.client.verbs()
	require.NoError(t, table.ModifyQP(l.qp, driver.QPAttr{State: driver.StateInit, Port: 1}, driver.AttrState|driver.AttrPort|driver.AttrPKeyIndex|driver.AttrAccess))
	require.NoError(t, table.ModifyQP(l.qp, driver.QPAttr{State: driver.StateError}, driver.AttrState))
	for why, wr := range map[string]driver.SendWR{
		"an unknown opcode":          {Op: 200},
		"too many SGEs":              {Op: driver.OpSend, SGL: make([]driver.SGE, 1000)},
		"too much inline data":       {Op: driver.OpSend, Flags: driver.FlagInline, Inline: make([]byte, 1<<16)},
		"an inline read":             {Op: driver.OpRead, Flags: driver.FlagInline},
		"an atomic of 4 bytes":       {Op: driver.OpFetchAdd, SGL: []driver.SGE{{Length: 4}}},
		"a bind of nothing":          {Op: driver.OpBindMW},
		"a bind of a CQ as a window": {Op: driver.OpBindMW, Bind: &driver.Bind{MW: l.cq}},
	} {
		l.refuses(t, why, driver.ErrInvalid, "PostSend", sends(wr), l.qp)
	}
	assert.NoError(t, l.client.do("PostSend", sends(driver.SendWR{Op: driver.OpSend}), l.qp))
}

func TestACallThatTheDriverLacksIsUnsupported(t *testing.T) {
	l := lend(t, device(t))
	assert.ErrorIs(t, l.client.do("CreateAH", request{}, l.pd), errors.ErrUnsupported)
}

func TestTheNextCaseFreesWhatTheLastLeft(t *testing.T) {
	l := lend(t, device(t))
	_, err := Dial(l.Agent, time.Minute)
	require.NoError(t, err)
	counts := l.counter.Counts()
	for create, destroy := range map[string]string{
		"OpenContext": "CloseContext", "AllocPD": "DeallocPD", "CreateCQ": "DestroyCQ", "RegisterMR": "DeregisterMR", "CreateQP": "DestroyQP",
	} {
		assert.Positive(t, counts["verbs."+create].Calls, create)
		assert.Equal(t, counts["verbs."+create], counts["verbs."+destroy], destroy)
	}
}

func TestAClientOfAnotherVersionIsToldSo(t *testing.T) {
	a, err := New(device(t), suite.Address{})
	require.NoError(t, err)
	_, err = a.Call(t.Context(), []byte("begin 2"))
	assert.ErrorContains(t, err, "run the same one on both hosts")
	require.NoError(t, a.Close())
	_, err = a.Call(t.Context(), []byte(beginRequest))
	assert.ErrorIs(t, err, iface.ErrClosed)
}

// FuzzRequest checks that no request makes the agent panic or keeps it from closing.
func FuzzRequest(f *testing.F) {
	for _, req := range []request{
		{Call: "Read", Objects: [3]id{4}, N: 8}, {Call: "Destroy", Objects: [3]id{5}}, {Call: "Poll", Objects: [3]id{3}, N: -1},
		{Call: "CreateQP", Objects: [3]id{2}, QP: driver.QPConfig{Type: driver.UD, SendCQ: id(3), RecvCQ: "x"}},
	} {
		message, err := encode(newStream(), &req)
		require.NoError(f, err)
		f.Add(message)
		f.Add(message[:len(message)/2])
	}
	dev := device(f)
	f.Fuzz(func(t *testing.T, message []byte) {
		l := lend(t, dev)
		l.stream = newStream()
		if answer, err := l.Call(t.Context(), message); err == nil {
			assert.NotEmpty(t, answer)
		}
	})
}

func FuzzReply(f *testing.F) {
	for _, r := range []reply{{Error: "no", Wraps: 1<<32 - 1}, {WCs: make([]driver.WC, 2), Data: []byte{1}}} {
		message, err := encode(newStream(), &r)
		require.NoError(f, err)
		f.Add(message)
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		var r reply
		if decode(newStream(), message, &r) == nil {
			assert.Equal(t, r.Error == "", r.err() == nil)
		}
	})
}
