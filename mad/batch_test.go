package mad_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/mad"
	"github.com/verbena/verbena/mad/driver"
)

func TestSlotsFollowRequestsNotAnswers(t *testing.T) {
	scenario(t, func(t *testing.T, f *fakePort) {
		wait := begin(t.Context(), f.bind(mad.ClassSubnet, mad.Options{}), gets(5)...)
		for _, p := range slices.Backward(f.drain()) {
			f.answer(p, 0, byte(100+modifier(p)))
		}
		results, err := wait()
		require.NoError(t, err)
		require.Len(t, results, 5)
		for i, r := range results {
			require.NoError(t, r.Err)
			assert.Equal(t, byte(100+i), r.Answer.Data[0])
		}
	})
}

func TestBatchSucceedsIfAnyIsAnswered(t *testing.T) {
	scenario(t, func(t *testing.T, f *fakePort) {
		tooLong := get(3)
		tooLong.Data = make([]byte, 65)
		wait := begin(t.Context(), f.bind(mad.ClassSubnet, mad.Options{}), get(0), get(1), nil, tooLong)
		f.answer(f.drain()[1], 0x001c)
		results, err := wait()
		require.NoError(t, err, "a status does not fail the batch")
		require.ErrorIs(t, results[0].Err, mad.ErrTimeout)
		require.NoError(t, results[1].Err)
		require.ErrorIs(t, results[1].Decode(new(mad.NodeInfo)), mad.StatusInvalidValue)
		require.ErrorIs(t, results[2].Err, mad.ErrInvalid)
		require.ErrorContains(t, results[3].Err, "Data has 65 bytes")
	})
}

func TestSilentTimeout(t *testing.T) {
	scenario(t, func(t *testing.T, f *fakePort) {
		agent := f.bind(mad.ClassSubnet, mad.Options{Timeout: time.Second, Attempts: 3})
		start := time.Now()
		results, err := agent.Batch(t.Context(), gets(2))
		require.ErrorIs(t, err, mad.ErrTimeout)
		require.EqualError(t, results[1].Err, "mad: Subn Get of attribute 0x0011, LID 9: no answer after 3 attempts")
		assert.Equal(t, 3*time.Second, time.Since(start))

		tids := map[uint64]bool{}
		for _, p := range f.drain() {
			tids[p.TID()] = true
			assert.Equal(t, time.Second, p.Timeout)
		}
		assert.Len(t, tids, 6, "the kernel refuses an ID that it still waits for")

		results, err = agent.Batch(t.Context(), nil)
		require.NoError(t, err)
		assert.Empty(t, results)
	})
}

func TestAnswerToAnEarlierAttemptCounts(t *testing.T) {
	scenario(t, func(t *testing.T, f *fakePort) {
		wait := begin(t.Context(), f.bind(mad.ClassSubnet, mad.Options{}), get(0))
		first, second := <-f.sent, <-f.sent
		f.answer(first, 0, 1)
		f.answer(second, 0, 2)
		results, err := wait()
		require.NoError(t, err)
		assert.Equal(t, byte(1), results[0].Answer.Data[0])
		assert.Equal(t, 2, results[0].Answer.Attempts)
		time.Sleep(time.Hour)
		assert.Empty(t, f.drain())
	})
}

func TestLateAndDuplicateAnswersAreDropped(t *testing.T) {
	scenario(t, func(t *testing.T, f *fakePort) {
		agent := f.bind(mad.ClassSubnet, mad.Options{Attempts: 1, Window: 1})
		agent.Handle(0x11, func(m *mad.MAD) { t.Errorf("a handler got %v", m) })
		_, err := agent.Do(t.Context(), get(0))
		require.ErrorIs(t, err, mad.ErrTimeout)
		late := f.one()

		wait := begin(t.Context(), agent, gets(3)...)
		for i := range byte(3) {
			p := f.one() // a duplicate has not widened the window
			f.answer(late, 0, 0xee)
			f.answer(p, 0, i)
			f.answer(p, 0, 0xdd)
		}
		results, err := wait()
		require.NoError(t, err)
		for i, r := range results {
			assert.Equal(t, byte(i), r.Answer.Data[0])
		}
		synctest.Wait()
	})
}

func TestNoticeOfLossRetriesAtOnce(t *testing.T) {
	scenario(t, func(t *testing.T, f *fakePort) {
		start := time.Now()
		wait := begin(t.Context(), f.bind(mad.ClassSubnet, mad.Options{Attempts: 2}), get(0))
		first := f.one()
		first.Lost = true
		f.deliver(first)
		second := f.one()
		f.deliver(first) // of an attempt that has been given up already
		require.Empty(t, f.drain())
		f.answer(second, 0)
		_, err := wait()
		require.NoError(t, err)
		assert.Zero(t, time.Since(start))
	})
}

func TestWindowIsSharedByAnAgentsCalls(t *testing.T) {
	scenario(t, func(t *testing.T, f *fakePort) {
		agent := f.bind(mad.ClassSubnet, mad.Options{Window: 3})
		first, second := begin(t.Context(), agent, gets(10)...), begin(t.Context(), agent, gets(10)...)
		open := f.drain()
		require.Len(t, open, 3)
		for i := range 20 {
			if f.answer(open[i], 0); len(open) < 20 {
				open = append(open, f.one())
			}
		}
		for _, wait := range []func() ([]mad.Result, error){first, second} {
			results, _ := wait()
			assert.False(t, slices.ContainsFunc(results, func(r mad.Result) bool { return r.Err != nil }))
		}
	})
}

func TestBatchEndsEarly(t *testing.T) {
	for want, end := range map[error]func(*fakePort, *mad.Agent, context.CancelFunc){
		context.Canceled: func(_ *fakePort, _ *mad.Agent, cancel context.CancelFunc) { cancel() },
		mad.ErrClosed:    func(_ *fakePort, a *mad.Agent, _ context.CancelFunc) { _ = a.Close() },
		mad.ErrRemoved:   func(f *fakePort, _ *mad.Agent, _ context.CancelFunc) { f.mux.Fail(mad.ErrRemoved) },
	} {
		scenario(t, func(t *testing.T, f *fakePort) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			agent, start := f.bind(mad.ClassSubnet, mad.Options{Window: 2}), time.Now()
			wait := begin(ctx, agent, gets(6)...)
			f.answer(f.drain()[0], 0)
			f.one()
			end(f, agent, cancel)

			results, err := wait()
			require.ErrorIs(t, err, want)
			require.NotNil(t, results[0].Answer, "what was answered is kept")
			for _, r := range results[1:] {
				require.ErrorIs(t, r.Err, want)
			}
			assert.Zero(t, time.Since(start))
			_, err = agent.Do(ctx, get(0))
			require.ErrorIs(t, err, want)
			time.Sleep(time.Hour)
			assert.Empty(t, f.drain())
		})
	}
}

func TestCancellingFreesTheWindow(t *testing.T) {
	scenario(t, func(t *testing.T, f *fakePort) {
		agent := f.bind(mad.ClassSubnet, mad.Options{Window: 2})
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, err := agent.Batch(ctx, gets(5))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		f.drain()
		wait := begin(t.Context(), agent, gets(5)...)
		assert.Len(t, f.drain(), 2)
		_, _ = wait()
	})
}

func TestDriversRefusalFailsOneSlot(t *testing.T) {
	scenario(t, func(t *testing.T, f *fakePort) {
		refusal := errors.New("no route")
		f.wire = func(p *driver.Packet) error {
			if modifier(*p) == 1 {
				return refusal
			}
			f.answer(*p, 0)
			return nil
		}
		agent := f.bind(mad.ClassSubnet, mad.Options{})
		results, err := agent.Batch(t.Context(), gets(3))
		require.NoError(t, err)
		require.NoError(t, errors.Join(results[0].Err, results[2].Err))
		require.ErrorIs(t, results[1].Err, refusal)
		_, err = agent.Batch(t.Context(), []*mad.MAD{get(1)})
		require.ErrorIs(t, err, refusal)
	})
}

func TestKeysGoWhereTheyBelong(t *testing.T) {
	keys := mad.Options{MKey: 0x1111111111111111, SMKey: 0x2222222222222222, VKey: 0x3333333333333333, Attempts: 1}
	for _, c := range []struct {
		class   mad.Class
		options []mad.BindOption
		offset  int
		key     uint64
	}{
		{mad.ClassSubnet, nil, 24, keys.MKey},
		{mad.ClassSubnetAdmin, nil, 36, keys.SMKey},
		{0x0a, nil, 24, keys.VKey},
		{mad.ClassPerformance, nil, 24, 0},
		{0x30, []mad.BindOption{mad.WithOUI(0x0002c9)}, 32, 0x0002c9},
	} {
		scenario(t, func(t *testing.T, f *fakePort) {
			var log bytes.Buffer
			keys.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
			_, _ = f.bind(c.class, keys, c.options...).Do(t.Context(), get(0))
			want := make([]byte, 256)
			be.PutUint64(want[c.offset:], c.key)
			p := f.one()
			assert.Equal(t, want[24:], p.Data[24:], c.class)
			assert.Contains(t, log.String(), "level=DEBUG msg=sending")
			assert.Contains(t, log.String(), `level=WARN msg="no answer"`)
			assert.NotRegexp(t, `11111111|22222222|33333333|12297829|24595658|36893488`, log.String())
		})
	}
}

func TestPortThatChecksItsMKey(t *testing.T) {
	scenario(t, func(t *testing.T, f *fakePort) {
		f.wire = func(p *driver.Packet) error {
			if be.Uint64(p.Data[24:]) == 0xabcd {
				f.answer(*p, 0, 'o', 'k')
			}
			return nil
		}
		var description mad.NodeDescription
		for _, target := range []mad.Target{mad.ToLID(9), mad.ToRoute(1, 2)} {
			require.ErrorIs(t, f.bind(mad.ClassSubnet, mad.Options{}).Get(t.Context(), target, 0, &description), mad.ErrTimeout)
			require.NoError(t, f.bind(mad.ClassSubnet, mad.Options{MKey: 0xabcd}).Get(t.Context(), target, 0, &description))
			assert.EqualValues(t, "ok", description)
		}
		own := get(0)
		own.Key = 0xabcd
		_, err := f.bind(mad.ClassSubnet, mad.Options{MKey: 1}).Do(t.Context(), own)
		require.NoError(t, err, "a request's own key comes first")
	})
}

func TestDirectedRouteOnTheWire(t *testing.T) {
	scenario(t, func(t *testing.T, f *fakePort) {
		request := &mad.MAD{Peer: mad.ToRoute(1, 17, 4), Method: mad.MethodGet, Attr: mad.AttrPortInfo, Modifier: 5}
		wait := begin(t.Context(), f.bind(mad.ClassSubnetDirected, mad.Options{}), request)
		p := f.one()
		assert.Equal(t, mad.Address{LID: 0xffff}, p.Addr)
		assert.Equal(t, []byte{1, 0x81, 1, 1, 0, 0, 0, 3}, p.Data[:8])
		assert.Equal(t, []byte{0, 0x15, 0, 0, 0, 0, 0, 5}, p.Data[16:24])
		assert.Equal(t, []byte{0xff, 0xff, 0xff, 0xff}, p.Data[32:36])
		assert.Equal(t, []byte{0, 1, 17, 4, 0}, p.Data[128:133])

		f.answer(p, 0) // with the direction bit, which is no status
		results, err := wait()
		require.NoError(t, err)
		assert.Zero(t, results[0].Answer.Status)
		assert.Equal(t, "route 0,1,17,4", results[0].Answer.Peer.String())
		assert.Zero(t, request.Class, "the request is the caller's")
	})
}

func TestBadRequestsAreRefused(t *testing.T) {
	scenario(t, func(t *testing.T, f *fakePort) {
		agent := f.bind(mad.ClassPerformance, mad.Options{})
		for message, request := range map[string]*mad.MAD{
			"no LID, GID or route": {Method: mad.MethodGet},
			"no directed routes":   {Method: mad.MethodGet, Peer: mad.ToRoute(1)},
			"Method is not set":    {Peer: mad.ToLID(1)},
			"use Send":             {Method: mad.MethodGetResp, Peer: mad.ToLID(1)},
			"of class SubnAdm":     {Method: mad.MethodGet, Peer: mad.ToLID(1), Class: mad.ClassSubnetAdmin},
		} {
			_, err := agent.Do(t.Context(), request)
			require.ErrorIs(t, err, mad.ErrInvalid)
			require.ErrorContains(t, err, message)
		}
		err := f.bind(mad.ClassSubnet, mad.Options{}).Get(t.Context(), mad.ToRoute(make([]uint8, 64)...), 0, new(mad.NodeInfo))
		require.ErrorContains(t, err, "the limit is 63")
		assert.Empty(t, f.drain())
	})
}
