package cm_test

import (
	"context"
	"errors"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/faults"
	"github.com/verbena/verbena/verbs"
	verbsdriver "github.com/verbena/verbena/verbs/driver"
)

func impair(t *testing.T, hca *verbs.Context, network faults.Network) {
	ref, err := iface.Query(hca, faults.Def, iface.V(1, 0))
	require.NoError(t, err)
	defer ref.Release()
	ref.Table.Impair(network)
}

// kernelLike makes the userspace device as reticent as a kernel's: it keeps no
// cause of a QP's failure, and its connection manager takes no notice of one.
var kernelLike = []iface.Wrapper{
	verbsdriver.Def.Wrap(func(table *verbsdriver.Table) {
		table.QueryFailure = func(verbsdriver.Handle) (verbsdriver.Failure, error) {
			return verbsdriver.Failure{}, errors.ErrUnsupported
		}
	}),
	driver.Def.Wrap(func(table *driver.Table) {
		inner := *table
		table.Resolve = func(ctx context.Context, config driver.RouteConfig) (driver.ID, error) {
			id, err := inner.Resolve(ctx, config)
			id.EndsWithQP = false
			return id, err
		}
		table.NextEvent = func(ctx context.Context, id verbsdriver.Handle) (driver.Event, error) {
			event, err := inner.NextEvent(ctx, id)
			if event.Type == driver.EventDisconnected {
				<-ctx.Done()
				return driver.Event{}, ctx.Err()
			}
			return event, err
		}
	}),
}

// cutOffPeer returns a connection with a short timeout, whose peer hears nothing any more.
func cutOffPeer(t *testing.T, hca *verbs.Context, options ...cm.Option) *cm.Conn {
	ln := listen(t, cm.WithDevice(openContext(t, "rxe:path=udp")))
	options = append(options, cm.WithDevice(hca), cm.WithACKTimeout(10*time.Millisecond))
	client, _ := connect(t, ln, ln.Addr().String(), options...)
	impair(t, ln.Context(), faults.Network{Loss: 1})
	return client
}

func send(t *testing.T, conn *cm.Conn) {
	_, err := conn.QP().PostSend(verbs.SendWR{Op: verbs.OpSend})
	require.NoError(t, err)
}

func sendFails(t *testing.T, conn *cm.Conn) {
	var wcs [1]verbs.WC
	_, err := conn.QP().SendCQ().Wait(patient(t), wcs[:])
	require.NoError(t, err)
	require.Equal(t, verbs.StatusRetryExceeded, wcs[0].Status)
}

func assertTimedOut(t *testing.T, err error) {
	t.Helper()
	for _, kind := range []error{syscall.ETIMEDOUT, cm.ErrUnreachable, verbs.StatusRetryExceeded} {
		assert.ErrorIs(t, err, kind)
	}
	assert.NotErrorIs(t, err, syscall.ECONNRESET)
}

func TestSilenceEndsAConnectionThatSends(t *testing.T) {
	conn := cutOffPeer(t, openContext(t, "rxe:"), cm.WithKeepAlive(-1))
	send(t, conn)
	assertTimedOut(t, awaitDone(t, conn))
	sendFails(t, conn)
}

func TestTheKeepAliveEndsAnIdleConnectionToASilentPeer(t *testing.T) {
	conn := cutOffPeer(t, openContext(t, "rxe:"), cm.WithKeepAlive(10*time.Millisecond))
	assertTimedOut(t, awaitDone(t, conn))
}

func TestAKilledPeerResetsAnIdleConnection(t *testing.T) {
	address, child := startServer(t, "127.0.0.1:0")
	conn := closing(cm.Dial(patient(t), address))(t)
	require.NoError(t, child.Process.Kill())
	err := awaitDone(t, conn)
	assert.ErrorIs(t, err, syscall.ECONNRESET)
	assert.ErrorIs(t, err, cm.ErrDisconnected)
	assert.NotErrorIs(t, err, syscall.ETIMEDOUT)
}

func TestAFailureIsFoundWithoutAnEventOrAPoll(t *testing.T) {
	conn := cutOffPeer(t, openContext(t, "rxe:", kernelLike...), cm.WithKeepAlive(-1))
	send(t, conn)
	assert.ErrorIs(t, awaitDone(t, conn), syscall.ECONNABORTED)
	sendFails(t, conn) // the completion is still the owner's
	assertTimedOut(t, conn.Err())
}

func TestAPolledFailureNeedsNoTimer(t *testing.T) {
	conn := cutOffPeer(t, openContext(t, "rxe:", kernelLike...), cm.WithKeepAlive(-1))
	conn.Unwatch()
	send(t, conn)
	sendFails(t, conn)
	assertTimedOut(t, awaitDone(t, conn))
}

func TestDrainIsNoFailure(t *testing.T) {
	conn := cutOffPeer(t, openContext(t, "rxe:", kernelLike...), cm.WithKeepAlive(-1))
	require.NoError(t, conn.QP().Drain(patient(t)))
	conn.LookAtQP()
	assert.NoError(t, conn.Err())
}

func TestAnAccessErrorEndsTheConnection(t *testing.T) {
	ln := listen(t)
	client, server := connect(t, ln, ln.Addr().String())
	_, err := client.QP().PostSend(verbs.SendWR{Op: verbs.OpWrite, Inline: []byte{1}, Remote: verbs.RemoteBuffer{RKey: 1, Length: 1}})
	require.NoError(t, err)
	assert.ErrorIs(t, awaitDone(t, client), verbs.StatusRemoteAccess)
	assert.ErrorIs(t, client.Err(), syscall.ECONNABORTED)
	assert.Error(t, awaitDone(t, server))
}

func TestAFailureOnADeviceThatIsGoingAwayIsARemoval(t *testing.T) {
	var removed atomic.Bool
	hca := openContext(t, "rxe:", verbsdriver.Def.Wrap(func(table *verbsdriver.Table) {
		query := table.QueryQP
		table.QueryQP = func(qp verbsdriver.Handle) (verbsdriver.QPAttr, error) {
			if removed.Load() {
				return verbsdriver.QPAttr{}, iface.ErrRemoved
			}
			return query(qp)
		}
	}))
	ln := listen(t)
	client, _ := connect(t, ln, ln.Addr().String(), cm.WithDevice(hca))
	removed.Store(true)
	_, err := client.QP().PostSend(verbs.SendWR{Op: verbs.OpWrite, Inline: []byte{1}, Remote: verbs.RemoteBuffer{RKey: 1, Length: 1}})
	require.NoError(t, err)
	assert.ErrorIs(t, awaitDone(t, client), cm.ErrRemoved)
}

func TestAPeerThatWasCutOffStillLearnsOfClose(t *testing.T) {
	ln := listen(t, cm.WithDevice(openContext(t, "rxe:path=udp")))
	client, server := connect(t, ln, ln.Addr().String(), cm.WithDevice(openContext(t, "rxe:")))
	impair(t, ln.Context(), faults.Network{Loss: 1})
	require.NoError(t, client.Close())
	require.NoError(t, server.Err())
	impair(t, ln.Context(), faults.Network{})
	assert.ErrorIs(t, awaitDone(t, server), cm.ErrDisconnected)
}

func TestKeepAliveReachesTheDriver(t *testing.T) {
	told := make(chan time.Duration, 1)
	hca := openContext(t, "rxe:", driver.Def.Wrap(func(table *driver.Table) {
		table.Connect = func(_ verbsdriver.Handle, params driver.Params) error {
			told <- params.KeepAlive
			return cm.ErrLimit
		}
	}))
	for given, want := range map[time.Duration]time.Duration{0: 15 * time.Second, -1: 0, time.Hour: time.Hour} {
		_, err := cm.Dial(t.Context(), "127.0.0.1:1", cm.WithDevice(hca), cm.WithKeepAlive(given))
		require.ErrorIs(t, err, cm.ErrLimit)
		assert.Equal(t, want, <-told)
	}
}
