//go:build ibverbs && cgo && linux && (amd64 || arm64)

package ibverbs_test

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/ibverbs"
	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
)

func TestEachHandleLendsItsOwnKindOfObject(t *testing.T) {
	hca := broadcom().open(t)
	if hca == nil {
		return
	}
	qp := newQP(hca, verbs.QPConfig{Type: verbs.UD})
	pd := qp.PD()
	objects := []verbs.Object{
		hca, pd, must(pd.Alloc(4096, 0)), qp.SendCQ(), qp,
		must(pd.CreateSRQ(verbs.SRQConfig{})), must(pd.CreateAH(qp.PathTo(qp.Endpoint()))),
	}
	lenders := []func(driver.Handle) (unsafe.Pointer, error){
		ibverbs.Context, ibverbs.PD, ibverbs.MR, ibverbs.CQ, ibverbs.QP, ibverbs.SRQ, ibverbs.AH,
	}
	require.NoError(t, hca.Borrow(func(handles []driver.Handle) error {
		context := must(ibverbs.Context(handles[0]))
		for i, handle := range handles {
			for j, lend := range lenders {
				object, err := lend(handle)
				switch {
				case i != j:
					assert.ErrorIs(t, err, verbs.ErrInvalid, objects[i])
				case i > 0 && assert.NoError(t, err):
					assert.Equal(t, context, *(*unsafe.Pointer)(object), "%v starts with its context", objects[i])
				}
			}
		}
		return nil
	}, objects...))
}
