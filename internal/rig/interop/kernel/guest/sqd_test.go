//go:build guest && linux

package guest

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
)

// A second drain shows by its event every time, and only now and then by a
// refusal of the move to RTS.
func TestChangeInSQDStartsNoSecondDrain(t *testing.T) {
	eachDriver(t, func(t *testing.T, prefix string) {
		a, b := newPair(t, prefix+"rxe0", prefix+"rxe0")
		require.NoError(t, a.qp.Modify(verbs.QPAttr{State: verbs.StateSQD, NotifyDrain: true}, verbs.AttrState|verbs.AttrNotifyDrain))
		require.Equal(t, driver.EventSQDrained, must(a.hca.NextEvent(patient(t)))(t).Type)

		require.NoError(t, a.qp.Modify(verbs.QPAttr{State: verbs.StateSQD, RNRRetries: 5}, verbs.AttrState|verbs.AttrRNRRetries))
		attr := must(a.qp.Query())(t)
		require.Equal(t, verbs.StateSQD, attr.State)
		require.EqualValues(t, 5, attr.RNRRetries)
		require.False(t, attr.Draining)
		quiet, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		_, err := a.hca.NextEvent(quiet)
		require.ErrorIs(t, err, context.DeadlineExceeded)

		require.NoError(t, a.qp.Modify(verbs.QPAttr{State: verbs.StateRTS}, verbs.AttrState))
		a.do(t, verbs.SendWR{Op: verbs.OpWrite, Inline: []byte("resumed"), Remote: b.mr.Remote()})
	})
}
