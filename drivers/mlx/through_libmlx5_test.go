//go:build ibverbs && cgo && linux && (amd64 || arm64)

package mlx_test

// drivers/ibverbs on the real libmlx5. These tests are here because the model is.

import (
	"context"
	"errors"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/mlx/internal/model"
	"github.com/verbena/verbena/examples/direct"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/rig/fakekernel"
	"github.com/verbena/verbena/internal/rig/rdmacore"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
)

const ibverbsName = "ibverbs:" + model.Name

// onEachLibmlx5 runs body on a model, with the system's library and with a recent one.
func onEachLibmlx5(t *testing.T, config model.Config, body func(*testing.T)) {
	for _, library := range []string{"system", "recent"} {
		t.Run(library, func(t *testing.T) {
			switch {
			case fakekernel.Inside():
				body(t)
			case library == "recent":
				newDevice(t, config).Rerun(rdmacore.Setting(t))
			default:
				newDevice(t, config).Rerun()
			}
		})
	}
}

func nextCompletion(t *testing.T, cq *verbs.CQ) verbs.WC {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var wcs [1]verbs.WC
	must(cq.Wait(ctx, wcs[:]))
	return wcs[0]
}

// Receives posted, a dial that fails, and then a drain.
func TestDrainBeforeConnectThroughLibmlx5(t *testing.T) {
	onEachLibmlx5(t, model.Config{InfiniBand: true}, func(t *testing.T) {
		hca := openVerbs(t, ibverbsName)
		qp := must(must(hca.AllocPD()).CreateQP(verbs.QPConfig{SendCQ: must(hca.CreateCQ(verbs.CQConfig{}))}))
		must(qp.PostRecv(verbs.RecvWR{ID: 7}))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		require.NoError(t, qp.Drain(ctx))
		assert.Equal(t, uint64(7), nextCompletion(t, qp.RecvCQ()).ID)

		_, err := qp.PostSend(verbs.SendWR{Op: verbs.OpSend})
		assert.ErrorIs(t, err, verbs.ErrInvalid, "the queue is not full, and will never have room")
	})
}

// Unless it is told not to, libmlx5 copies such a message to the SGE's address.
func TestShortReceivesThroughLibmlx5GoByTheirKey(t *testing.T) {
	onEachLibmlx5(t, model.Config{InfiniBand: true}, func(t *testing.T) {
		hca := openVerbs(t, ibverbsName)
		pd, cq := must(hca.AllocPD()), must(hca.CreateCQ(verbs.CQConfig{}))
		receive := func(srq *verbs.SRQ, sge verbs.SGE) verbs.Status {
			to := must(pd.CreateQP(verbs.QPConfig{SendCQ: cq, SRQ: srq}))
			from := must(pd.CreateQP(verbs.QPConfig{SendCQ: must(hca.CreateCQ(verbs.CQConfig{}))}))
			require.NoError(t, errors.Join(to.Connect(from.Endpoint()), from.Connect(to.Endpoint())))
			post := to.PostRecv
			if srq != nil {
				post = srq.PostRecv
			}
			must(post(verbs.RecvWR{SGL: []verbs.SGE{sge}}))
			must(from.PostSend(verbs.SendWR{Op: verbs.OpSend, Inline: []byte("hello")}))
			return nextCompletion(t, cq).Status
		}
		for _, srq := range []*verbs.SRQ{nil, must(pd.CreateSRQ(verbs.SRQConfig{}))} {
			buf := make([]byte, 1<<16)
			iova := 0x1234_5670_0000 + uint64(uintptr(unsafe.Pointer(&buf[0])))%4096
			assert.Equal(t, verbs.StatusSuccess, receive(srq, must(pd.RegisterAt(buf, iova, verbs.LocalWrite)).SGE()))
			assert.Equal(t, "hello", string(buf[:5]))

			clear(buf)
			assert.Equal(t, verbs.StatusLocalProtection, receive(srq, must(pd.Register(buf, 0)).SGE()))
			assert.Zero(t, buf[0])
		}
	})
}

func TestAVendorAddsItsDirectVerbs(t *testing.T) {
	onEachLibmlx5(t, model.Config{}, func(t *testing.T) {
		for name, want := range map[string]error{ibverbsName: nil, deviceName: errors.ErrUnsupported} {
			device := direct.Extend(must(registry.Open(t.Context(), name)))
			hca := must(verbs.Open(device))
			ref := must(iface.Query(hca, direct.Def, iface.V(1, 0)))
			qp := must(must(hca.AllocPD()).CreateQP(verbs.QPConfig{SendCQ: must(hca.CreateCQ(verbs.CQConfig{})), SendDepth: 32, SendSGE: 1, Inline: 8}))

			assert.ErrorIs(t, hca.Borrow(func(handles []driver.Handle) error {
				version1, err := ref.Table.HasCQEVersion1(handles[0])
				if err != nil {
					return err
				}
				assert.True(t, version1)
				blocks, size, err := ref.Table.SendRing(handles[1])
				assert.Equal(t, 64, size)
				assert.GreaterOrEqual(t, blocks, 32)
				return err
			}, hca, qp), want)
			ref.Release()
			require.NoError(t, errors.Join(hca.Close(), device.Close()))
		}
	})
}
