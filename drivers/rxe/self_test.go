package rxe_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/verbstest"
)

func TestQPConnectedToItselfRaisesItsAccessError(t *testing.T) {
	onBothPaths(t, func(t *testing.T, options string) {
		end := verbstest.Config{Options: options}.NewPair(t).A
		qp, err := end.PD.CreateQP(verbs.QPConfig{SendCQ: end.CQ})
		require.NoError(t, err)
		require.NoError(t, qp.Connect(qp.Endpoint()))
		remote := end.MR.Remote()
		remote.RKey++
		post(t, qp, verbs.SendWR{Op: verbs.OpWrite, Inline: []byte("x"), Remote: remote})

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		event, err := qp.Context().NextEvent(ctx)
		require.NoError(t, err)
		require.Equal(t, verbs.Event{Type: verbs.EventQPAccessError, QP: qp}, event)
	})
}
