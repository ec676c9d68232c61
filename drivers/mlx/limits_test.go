//go:build linux && (amd64 || arm64)

package mlx_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/mlx/internal/model"
	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
	xrc "github.com/verbena/verbena/xrc/driver"
)

// The size of a WQE has 6 bits, in units of 16 bytes.
func TestLongestInlineDatagram(t *testing.T) {
	if !onModel(t, model.Config{InfiniBand: true}) {
		return
	}
	h := newHost(t)
	qp := must(h.pd.CreateQP(verbs.QPConfig{Type: verbs.UD, SendCQ: h.cq, Inline: 900}))
	require.Equal(t, 940, qp.Cap().Inline)
	data := bytes.Repeat([]byte("long"), qp.Cap().Inline/4)
	ah := must(h.pd.CreateAH(qp.PathTo(qp.Endpoint())))
	must(qp.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{h.mr.SGE()}}))
	must(qp.PostSend(verbs.SendWR{Op: verbs.OpSend, Flags: verbs.Unsignaled, Inline: data, AH: ah, RemoteQPN: qp.Num(), QKey: verbs.DefaultQKey}))
	wc := h.next()
	require.Equal(t, data, h.mr.Bytes()[verbs.GRHLen:wc.Len])

	_, err := h.pd.CreateQP(verbs.QPConfig{Type: verbs.UD, SendCQ: h.cq, Inline: 941})
	require.ErrorIs(t, err, verbs.ErrLimit)
	require.ErrorContains(t, err, "the most is 940")
}

// The model fails the test for a WQE that is longer than a card takes.
func TestTheLargestRequestsOfEveryKindFit(t *testing.T) {
	if !onModel(t, model.Config{InfiniBand: true, Mode: model.Script}) {
		return
	}
	d := openTable(t)
	attr := must(d.QueryDevice(d.hca))
	cq := must(d.CreateCQ(d.hca, driver.CQConfig{Depth: 4}))
	ah := must(d.CreateAH(d.pd, driver.AHAttr{Port: 1, LID: model.LID}))
	sgl := make([]driver.SGE, attr.MaxSGE)
	for i := range sgl {
		sgl[i] = driver.SGE{Length: 8, LKey: 1}
	}
	for _, kind := range []driver.QPType{driver.RC, driver.UC, driver.UD, xrc.TypeSend} {
		config := driver.QPConfig{Type: kind, SendCQ: cq.Handle, Cap: driver.QPCap{SendDepth: 32, SendSGE: attr.MaxSGE}}
		create := d.xrc.CreateSendQP
		if kind != xrc.TypeSend {
			create, config.RecvCQ = d.CreateQP, cq.Handle
		}
		// A QP may be granted more than the device promises, so ask until it refuses.
		var qp driver.QP
		for config.Cap.Inline = attr.MaxInline; ; config.Cap.Inline = qp.Cap.Inline + 1 {
			larger, err := create(d.pd, config)
			if err != nil {
				require.ErrorIs(t, err, driver.ErrLimit)
				break
			}
			qp = larger
		}
		d.start(qp, kind, qp.Num)
		var wrs []driver.SendWR
		for op := range driver.Opcode(64) {
			traits := op.Traits()
			switch {
			case !(attr.Opcodes & transportOf(kind).Opcodes()).Has(op):
			case traits.Has(driver.TraitPayload):
				wrs = append(wrs, driver.SendWR{Op: op, AH: ah, SGL: sgl},
					driver.SendWR{Op: op, AH: ah, Flags: driver.FlagInline, Inline: make([]byte, qp.Cap.Inline)})
			case traits.Has(driver.TraitAtomic):
				wrs = append(wrs, driver.SendWR{Op: op, SGL: sgl[:1]})
			case traits.Has(driver.TraitFetch):
				wrs = append(wrs, driver.SendWR{Op: op, SGL: sgl[:attr.MaxReadSGE]})
			}
		}
		require.NotEmpty(t, wrs)
		require.Len(t, wrs, must(qp.PostSend(wrs)), "%v", kind)
	}
}
