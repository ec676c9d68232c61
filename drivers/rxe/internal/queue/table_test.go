package queue

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
)

type numbered struct{ number uint32 }

func add(table *Table[numbered], base uint32, bits int) (object *numbered) {
	table.Add(base, bits, func(number uint32) *numbered {
		object = &numbered{number}
		return object
	})
	return object
}

func TestTableFindsEachObjectUntilItIsRemoved(t *testing.T) {
	var table Table[numbered]
	assert.Nil(t, table.At(16))
	var objects []*numbered
	for range 1000 {
		object := add(&table, 3<<wire.SlotShift, wire.SlotShift)
		require.Equal(t, 3, wire.Slot(object.number))
		objects = append(objects, object)
	}
	for _, object := range objects {
		require.Same(t, object, table.At(object.number))
		table.Remove(object.number)
		require.Nil(t, table.At(object.number))
	}
}

func TestTableNeverGivesOutANumberWithASpecialMeaning(t *testing.T) {
	var table Table[numbered]
	for range 1000 {
		low, high := add(&table, 0, 5), add(&table, 1<<NumberBits-32, 5)
		require.GreaterOrEqual(t, low.number, uint32(16))
		require.Less(t, high.number, uint32(1<<NumberBits-1))
		table.Remove(low.number)
		table.Remove(high.number)
	}
}

func TestLookupsNeedNoLockWhileTheTableChanges(t *testing.T) {
	var table Table[numbered]
	var latest atomic.Uint32
	var done atomic.Bool
	var readers, writers sync.WaitGroup
	stable := add(&table, 0, NumberBits)
	for range 2 {
		readers.Go(func() {
			for !done.Load() && assert.Same(t, stable, table.At(stable.number)) {
				// Whatever has this slot by now, the reader sees it whole.
				if object := table.At(latest.Load()); object != nil {
					assert.NotZero(t, object.number)
				}
			}
		})
		writers.Go(func() {
			for i := range 3000 {
				object := add(&table, 0, NumberBits)
				latest.Store(object.number)
				assert.Same(t, object, table.At(object.number))
				if i%2 == 0 {
					table.Remove(object.number)
				}
			}
		})
	}
	writers.Wait()
	done.Store(true)
	readers.Wait()
	assert.Equal(t, 3001, table.count)
}

func TestTableLetsRemovedNumbersRest(t *testing.T) {
	table := Table[numbered]{Quarantine: 24}
	var given []uint32
	for i := range 1000 {
		number := add(&table, 32, 5).number
		require.NotContains(t, given[max(i-table.Quarantine, 0):], number)
		given = append(given, number)
		table.Remove(number)
	}
}
