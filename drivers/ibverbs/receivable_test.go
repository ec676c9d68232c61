//go:build ibverbs && linux && cgo

package ibverbs

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs/driver"
)

func TestARegionStaysUntilItsReceivesArePolled(t *testing.T) {
	const key, sendID = 7, 1
	r, pd := newReceivable(), new(protectionDomain)
	r.add(pd, key, &driver.MRConfig{IOVA: 4096, Length: 64, Access: driver.LocalWrite})
	remove := func() error { return r.remove(key, func() error { return nil }) }
	var given []uint64
	post := r.guard(pd, new(recvQueue), func(wrs []driver.RecvWR) (int, error) {
		given = []uint64{wrs[0].ID, wrs[1].ID}
		return 2, driver.ErrQueueFull
	})
	sgl := []driver.SGE{{Addr: 4096, Length: 8, LKey: key}, {Addr: 4104, Length: 8, LKey: key}}
	for range 3 {
		n, err := post([]driver.RecvWR{{ID: 1, SGL: sgl}, {ID: 2, SGL: sgl}, {ID: 3, SGL: sgl}})
		require.ErrorIs(t, err, driver.ErrQueueFull)
		require.Equal(t, 2, n)

		wcs := []driver.WC{{ID: given[1]}, {ID: sendID}, {ID: given[0]}} // an SRQ keeps no order
		r.polled(wcs[:2])
		require.ErrorIs(t, remove(), driver.ErrBusy)
		r.polled(wcs[2:])
		assert.Equal(t, []driver.WC{{ID: 2}, {ID: sendID}, {ID: 1}}, wcs)
	}
	assert.Len(t, r.slots, 3, "slots are used again")
	assert.NoError(t, remove())
}
