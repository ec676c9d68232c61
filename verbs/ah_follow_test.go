package verbs_test

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
)

func awaitGIDIndex(t *testing.T, ah *verbs.AH, index int) {
	t.Helper()
	require.Eventually(t, func() bool { return ah.Attr().GIDIndex == index }, 10*time.Second, time.Millisecond)
}

// Making a handle can take seconds, while the kernel looks for the neighbour.
func TestAnAHFollowsAGIDThatMovedWhileItWasMade(t *testing.T) {
	t.Parallel()
	log := &handleLog{index: 1, live: map[driver.Handle]int{}}
	events := make(chan driver.Event)
	var whileMade atomic.Pointer[func()]
	h := newHost(t, log.disguise, withPortEvents(events), func(table *driver.Table) {
		create := table.CreateAH
		table.CreateAH = func(pd driver.Handle, attr verbs.AHAttr) (driver.Handle, error) {
			if meanwhile := whileMade.Swap(nil); meanwhile != nil {
				(*meanwhile)()
			}
			return create(pd, attr)
		}
	})
	qp := h.qp(verbs.QPConfig{Type: verbs.UD})
	path := qp.PathTo(qp.Endpoint())
	first := must(h.pd.CreateAH(path))
	whileMade.Store(new(func() {
		log.locked(func() { log.index = 2 })
		events <- driver.Event{Type: verbs.EventGIDChange, Port: 1}
		awaitGIDIndex(t, first, 2)
	}))
	awaitGIDIndex(t, must(h.pd.CreateAH(path)), 2)
}

func TestAnAHFollowsItsGIDAfterAFailedQuery(t *testing.T) {
	t.Parallel()
	log := &handleLog{index: 1, live: map[driver.Handle]int{}}
	events := make(chan driver.Event)
	var failNext atomic.Bool
	h := newHost(t, log.disguise, withPortEvents(events), func(table *driver.Table) {
		query := table.QueryGIDs
		table.QueryGIDs = func(hca driver.Handle, port uint8) ([]verbs.GIDEntry, error) {
			if failNext.Swap(false) {
				return nil, errors.New("too many open files")
			}
			return query(hca, port)
		}
	})
	qp := h.qp(verbs.QPConfig{Type: verbs.UD})
	ah := must(h.pd.CreateAH(qp.PathTo(qp.Endpoint())))
	log.locked(func() { log.index = 2 })
	failNext.Store(true)
	events <- driver.Event{Type: verbs.EventGIDChange, Port: 1}
	awaitGIDIndex(t, ah, 2)
}
