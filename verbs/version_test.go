package verbs_test

import (
	"encoding/binary"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
)

// hostOfVersion10 has a driver that states 1.0 and claims everything, as one does that
// lists the specification's opcodes and is compiled again.
func hostOfVersion10(t *testing.T) *host {
	dev := must(registry.Open(t.Context(), "rxe:"))
	defer dev.Close()
	ref := must(iface.Query(dev, driver.Def, iface.V(1, 0)))
	table := *ref.Table
	withDevice(func(a *verbs.DeviceAttr) {
		a.Opcodes = driver.Transport{Like: driver.RC}.Opcodes()
		a.Features |= ^verbs.Features(0x7f)
		a.PCIAddress = "0000:3b:00.0"
		a.OnDemand.Supported = true
	})(&table)
	set := iface.NewSet(ref.Release, driver.Def.Offer(iface.V(1, 0), &table))
	defer set.Close()
	return hostOn(t, set)
}

func TestADriverOf10HasNothingNewer(t *testing.T) {
	h := hostOfVersion10(t)
	attr := must(h.hca.QueryDevice())
	assert.False(t, attr.Opcodes.Has(verbs.OpAtomicWrite))
	assert.Zero(t, attr.Features&(verbs.FeatureProbes|verbs.FeatureIWARP))
	assert.Empty(t, attr.PCIAddress)
	assert.Equal(t, -1, attr.NUMANode)
	assert.Zero(t, attr.OnDemand)

	refused(t, errOf(h.hca.CreateCQ(verbs.CQConfig{Timestamps: true})), errors.ErrUnsupported, "Timestamps")

	qp, _ := h.pair(verbs.QPConfig{})
	refused(t, errOf(qp.PostSend(verbs.SendWR{Op: verbs.OpAtomicWrite, Remote: h.mr.Remote()})), errors.ErrUnsupported, "the driver, which has verbs 1.0")
	bind := verbs.Bind{Window: must(h.pd.AllocMW(verbs.MWType2)), Region: h.mr, Length: 8, Key: new(uint8(9))}
	refused(t, errOf(qp.PostSend(verbs.SendWR{Op: verbs.OpBindMW, Bind: &bind})), errors.ErrUnsupported, "Bind.Key needs verbs 1.1")

	short := verbs.SendWR{Op: verbs.OpFetchAdd, Flags: verbs.Unchecked, SGL: []verbs.SGE{h.mr.Slice(0, 4)}, Remote: h.mr.Remote()}
	refused(t, errOf(qp.PostSend(short)), verbs.ErrInvalid, "one SGE of 8 bytes")

	bind.Key = nil
	must(qp.PostSend(verbs.SendWR{Op: verbs.OpBindMW, Bind: &bind}))
	assert.NoError(t, h.next().Err())
}

func TestAtomicWrite(t *testing.T) {
	h := newHost(t)
	qp, _ := h.pair(verbs.QPConfig{})
	wr := verbs.SendWR{Op: verbs.OpAtomicWrite, Remote: h.mr.Remote().Slice(16, 8), Operand: 0x0102030405060708}
	must(qp.PostSend(wr))
	wc := h.next()
	require.NoError(t, wc.Err())
	assert.Equal(t, verbs.WCAtomicWrite, wc.Op)
	assert.Equal(t, wr.Operand, binary.NativeEndian.Uint64(h.mr.Bytes()[16:]))
}

func TestTheCallerChoosesAWindowsKey(t *testing.T) {
	h := newHost(t)
	a, b := h.pair(verbs.QPConfig{SendDepth: 4})
	mw := must(h.pd.AllocMW(verbs.MWType2))
	bind := func(key uint8) verbs.SendWR {
		return verbs.SendWR{Op: verbs.OpBindMW, Bind: &verbs.Bind{Window: mw, Region: h.mr, Length: 8, Access: verbs.RemoteWrite, Key: &key}}
	}
	want := mw.RKey()&^0xff | 0xc3
	must(b.PostSend(bind(0xc3)))
	require.NoError(t, h.next().Err())
	assert.Equal(t, want, mw.RKey())
	must(a.PostSend(verbs.SendWR{Op: verbs.OpAtomicWrite, Remote: mw.Remote()}))
	require.NoError(t, h.next().Err())

	// Sends that find no receive fill the queue, so neither bind is posted.
	for range b.Cap().SendDepth {
		must(b.PostSend(verbs.SendWR{Op: verbs.OpSend}))
	}
	assert.ErrorIs(t, errOf(b.PostSend(bind(1), bind(2))), verbs.ErrQueueFull)
	assert.Equal(t, want, mw.RKey())

	mw = must(h.pd.AllocMW(verbs.MWType1))
	refused(t, errOf(a.PostSend(bind(1))), verbs.ErrInvalid, "only for a window of type 2")
}

func TestAnAbsentCallOfAQueueIsAnError(t *testing.T) {
	h := newHost(t, func(table *driver.Table) {
		createCQ := table.CreateCQ
		createQP := table.CreateQP
		createSRQ := table.CreateSRQ
		table.CreateCQ = func(hca driver.Handle, config driver.CQConfig) (driver.CQ, error) {
			cq, err := createCQ(hca, config)
			return driver.CQ{Handle: cq.Handle, Depth: cq.Depth}, err
		}
		table.CreateQP = func(pd driver.Handle, config driver.QPConfig) (driver.QP, error) {
			qp, err := createQP(pd, config)
			return driver.QP{Handle: qp.Handle, Num: qp.Num, Cap: qp.Cap}, err
		}
		table.CreateSRQ = func(pd driver.Handle, config driver.SRQConfig) (driver.SRQ, error) {
			srq, err := createSRQ(pd, config)
			srq.PostRecv = nil
			return srq, err
		}
	})
	qp, _ := h.pair(verbs.QPConfig{})
	for call, err := range map[string]error{
		"CQ.Poll":      errOf(h.cq.Poll(make([]verbs.WC, 1))),
		"CQ.Arm":       h.cq.Arm(false),
		"QP.PostSend":  errOf(qp.PostSend(verbs.SendWR{Op: verbs.OpSend})),
		"QP.PostRecv":  errOf(qp.PostRecv(verbs.RecvWR{})),
		"SRQ.PostRecv": errOf(must(h.pd.CreateSRQ(verbs.SRQConfig{})).PostRecv(verbs.RecvWR{})),
	} {
		refused(t, err, errors.ErrUnsupported, "lacks "+call)
	}
}
