package rxe_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/verbstest"
)

// Short sends that are posted together take a way of their own. Whatever happens
// in the middle of a batch must end as it would for each of them alone.

const batchLen, slotLen = 100, 512

func batchSize(i int) int { return i * 37 % 300 }

func postBatch(t *testing.T, p *verbstest.Pair) {
	scramble(p.A.MR.Bytes(), 9)
	wrs := make([]verbs.SendWR, batchLen)
	for i := range wrs {
		wrs[i] = verbs.SendWR{ID: uint64(i), Op: verbs.OpSend, SGL: []verbs.SGE{p.A.MR.Slice(i*slotLen, batchSize(i))}}
		if batchSize(i) <= 64 {
			wrs[i].SGL, wrs[i].Inline = nil, p.A.MR.Bytes()[i*slotLen:][:batchSize(i)]
		}
	}
	post(t, p.A.QP, wrs...)
}

func expectSlots(t *testing.T, p *verbstest.Pair, from, to int) {
	for i := from; i < to; i++ {
		if i%10 == 3 {
			expect(t, p.B.QP, p.B.MR.Slice(i*slotLen, 7), p.B.MR.Slice(i*slotLen+7, slotLen-7))
		} else {
			expect(t, p.B.QP, p.B.MR.Slice(i*slotLen, slotLen))
		}
	}
}

func checkSlots(t *testing.T, p *verbstest.Pair, count int) {
	want := make([]byte, p.B.MR.Len())
	for i := range count {
		require.EqualValues(t, i, succeeded(t, p.A.Next()).ID)
		require.EqualValues(t, batchSize(i), succeeded(t, p.B.Next()).Len)
		copy(want[i*slotLen:], p.A.MR.Bytes()[i*slotLen:][:batchSize(i)])
	}
	require.True(t, bytes.Equal(want, p.B.MR.Bytes()))
}

func TestBatchOfShortSends(t *testing.T) {
	onBothPaths(t, func(t *testing.T, options string) {
		config := verbstest.Config{Options: options + ",mtu=256", Size: batchLen * slotLen, Seed: 1, QP: verbs.QPConfig{PSN: new(uint32(0xfffff0))}}
		t.Run("arrives", func(t *testing.T) {
			p := config.NewPair(t)
			expectSlots(t, p, 0, batchLen)
			postBatch(t, p)
			checkSlots(t, p, batchLen)
			assert.Equal(t, counter(p.A.Context, "tx_bytes"), counter(p.B.Context, "rx_bytes"))
		})
		t.Run("under loss", func(t *testing.T) {
			p := config.NewPair(t)
			p.Drop(0.05)
			expectSlots(t, p, 0, batchLen)
			postBatch(t, p)
			checkSlots(t, p, batchLen)
		})
		t.Run("runs out of receives", func(t *testing.T) {
			p := config.NewPair(t)
			expectSlots(t, p, 0, 11)
			postBatch(t, p)
			awaitCounter(t, p.A.Context, "rnr_naks_received", 1)
			expectSlots(t, p, 11, batchLen)
			checkSlots(t, p, batchLen)
		})
		t.Run("meets a short receive", func(t *testing.T) {
			p := config.NewPair(t)
			expectSlots(t, p, 0, 11)
			expect(t, p.B.QP, p.B.MR.Slice(11*slotLen, batchSize(11)-1))
			expectSlots(t, p, 12, batchLen)
			postBatch(t, p)
			checkSlots(t, p, 11)
			assert.Equal(t, verbs.StatusRemoteInvalidRequest, p.A.Next().Status)
			assert.Equal(t, verbs.StatusLocalLength, p.B.Next().Status)
			assert.Equal(t, verbs.StatusFlushed, p.B.Next().Status)
		})
	})
}
