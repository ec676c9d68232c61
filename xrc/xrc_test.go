package xrc_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/rig/leakcheck"
	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
	"github.com/verbena/verbena/verbs/verbstest"
	"github.com/verbena/verbena/xrc"
)

func TestMain(m *testing.M) { leakcheck.Main(m) }

// must is for calls that only set a scene.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errOf[T any](_ T, err error) error { return err }

// link is a send QP on A that is connected to a domain on B.
type link struct {
	*verbstest.Pair
	domain     *xrc.Domain
	send, recv *verbs.QP
}

func newLink(t *testing.T, options string) link {
	l := link{Pair: verbstest.Config{Seed: 1, Options: options}.NewPair(t)}
	l.domain = must(xrc.OpenDomain(l.B.Context, xrc.DomainConfig{}))
	l.send, l.recv = must(xrc.CreateSendQP(l.A.PD, verbs.QPConfig{SendCQ: l.A.CQ})), must(l.domain.CreateRecvQP(verbs.QPConfig{}))
	require.NoError(t, errors.Join(l.send.Connect(l.recv.Endpoint()), l.recv.Connect(l.send.Endpoint())))
	return l
}

func (l link) srq() *xrc.SRQ { return must(l.domain.CreateSRQ(l.B.PD, l.B.CQ, verbs.SRQConfig{})) }

func TestOneQPReachesSeveralSRQsUnderLoss(t *testing.T) {
	for _, path := range []string{"path=udp", "path=auto"} {
		l := newLink(t, path)
		srqs := []*xrc.SRQ{l.srq(), l.srq(), l.srq()}
		const messages = 60
		for i := range messages {
			// Each SRQ has its own part of the region.
			at := i%3*messages + i/3
			must(srqs[i%3].PostRecv(verbs.RecvWR{ID: uint64(at), SGL: []verbs.SGE{l.B.MR.Slice(at, 1)}}))
		}
		l.Drop(0.1)
		for i := range messages {
			must(l.send.PostSend(verbs.SendWR{Op: verbs.OpSend, Inline: []byte{byte(i + 1)}, RemoteSRQ: srqs[i%3].Num()}))
		}
		for i := range messages {
			wc := l.B.Next()
			require.NoError(t, errors.Join(l.A.Next().Err(), wc.Err()))
			assert.EqualValues(t, i%3*messages+i/3, wc.ID)
			assert.EqualValues(t, i+1, l.B.MR.Bytes()[wc.ID])
		}
		assert.NotZero(t, must(l.B.Context.QueryCounters(1))["drop_injected"])
	}
}

func TestAWrongSRQFailsTheRequest(t *testing.T) {
	for _, elsewhere := range []bool{false, true} {
		l, num := newLink(t, ""), uint32(3)
		if elsewhere {
			l.domain = must(xrc.OpenDomain(l.B.Context, xrc.DomainConfig{}))
			srq := l.srq()
			must(srq.PostRecv(verbs.RecvWR{}))
			num = srq.Num()
		}
		must(l.send.PostSend(verbs.SendWR{Op: verbs.OpSend, RemoteSRQ: num}))
		assert.ErrorIs(t, l.A.Next().Err(), verbs.StatusRemoteInvalidRequest)
		assert.ErrorIs(t, l.send.Err(), verbs.StatusRemoteInvalidRequest)
		assert.NoError(t, errors.Join(l.send.Drain(t.Context()), l.recv.Drain(t.Context())))
	}
}

func TestAReceiveQPLivesUntilItsLastHandleCloses(t *testing.T) {
	l := newLink(t, "")
	srq, second := l.srq(), must(l.domain.OpenRecvQP(l.recv.Num()))
	require.NoError(t, l.recv.Close())
	must(srq.PostRecv(verbs.RecvWR{}))
	must(l.send.PostSend(verbs.SendWR{Op: verbs.OpSend, RemoteSRQ: srq.Num()}))
	assert.NoError(t, errors.Join(l.A.Next().Err(), l.B.Next().Err()))

	assert.ErrorContains(t, l.domain.Close(), second.String())
	require.NoError(t, second.Close())
	assert.ErrorIs(t, errOf(l.domain.OpenRecvQP(second.Num())), verbs.ErrInvalid)
	assert.ErrorIs(t, l.domain.Close(), verbs.ErrBusy)
	require.NoError(t, l.B.PD.Close(), "which closes the SRQ")
	require.NoError(t, errors.Join(l.domain.Close(), l.domain.Close()))
	assert.ErrorIs(t, errOf(l.domain.CreateRecvQP(verbs.QPConfig{})), verbs.ErrClosed)
}

func TestContextsShareADomainThroughAFile(t *testing.T) {
	end := verbstest.NewPair(t).A
	other := must(verbs.Open(end.Device))
	defer other.Close()
	path := filepath.Join(t.TempDir(), "domain")
	assert.ErrorIs(t, errOf(xrc.OpenDomain(other, xrc.DomainConfig{Path: path, Create: true})), os.ErrNotExist)
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	assert.Error(t, errOf(xrc.OpenDomain(other, xrc.DomainConfig{Path: path})))
	create := xrc.DomainConfig{Path: path, Create: true, Exclusive: true}
	qp := must(must(xrc.OpenDomain(end.Context, create)).CreateRecvQP(verbs.QPConfig{}))
	assert.Error(t, errOf(xrc.OpenDomain(other, create)))
	assert.Equal(t, xrc.TypeRecv, must(must(xrc.OpenDomain(other, xrc.DomainConfig{Path: path})).OpenRecvQP(qp.Num())).Type())
}

func TestBadArguments(t *testing.T) {
	l := newLink(t, "")
	fresh := must(xrc.CreateSendQP(l.A.PD, verbs.QPConfig{SendCQ: l.A.CQ}))
	for text, err := range map[string]error{
		"PD is nil":        errOf(l.domain.CreateSRQ(nil, l.B.CQ, verbs.SRQConfig{})),
		"object is nil":    errOf(l.domain.CreateSRQ(l.B.PD, nil, verbs.SRQConfig{})),
		"another Context":  errOf(l.domain.CreateSRQ(l.A.PD, l.A.CQ, verbs.SRQConfig{})),
		"takes no CQ":      errOf(l.domain.CreateRecvQP(verbs.QPConfig{RecvCQ: l.B.CQ})),
		"needs a PD":       errOf(xrc.CreateSendQP(l.A.PD, verbs.QPConfig{})),
		"no send queue":    errOf(l.recv.PostSend(verbs.SendWR{})),
		"no receive queue": errOf(l.send.PostRecv(verbs.RecvWR{})),
		"cannot talk to":   fresh.Connect(l.B.QP.Endpoint()),
	} {
		assert.ErrorIs(t, err, verbs.ErrInvalid, text)
		assert.ErrorContains(t, err, text)
	}
	assert.ErrorContains(t, errOf(xrc.OpenDomain(nil, xrc.DomainConfig{})), "nil")
}

func TestADeviceWithoutXRC(t *testing.T) {
	ref := must(iface.Query(verbstest.NewPair(t).A.Device, driver.Def, iface.V(1, 0)))
	defer ref.Release()
	hca := must(verbs.Open(iface.NewSet(nil, driver.Def.Offer(ref.Version, ref.Table))))
	defer hca.Close()
	assert.ErrorIs(t, errOf(xrc.OpenDomain(hca, xrc.DomainConfig{})), iface.ErrNoInterface)
	assert.ErrorIs(t, errOf(xrc.CreateSendQP(must(hca.AllocPD()), verbs.QPConfig{SendCQ: must(hca.CreateCQ(verbs.CQConfig{}))})), iface.ErrNoInterface)
}
