package mad_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/mad"
	"github.com/verbena/verbena/mad/driver"
)

func TestHandlersAreFoundByClassAndAttribute(t *testing.T) {
	scenario(t, func(t *testing.T, f *fakePort) {
		port, got := f.open(mad.Options{}), make(chan string, 10)
		smp, err := port.Bind(mad.ClassSubnet, 1)
		require.NoError(t, err)
		perf, err := port.Bind(mad.ClassPerformance, 1)
		require.NoError(t, err)
		smp.Handle(0x11, func(m *mad.MAD) { got <- "node " + m.Class.String() })
		smp.Handle(0x12, func(*mad.MAD) { got <- "switch" })
		perf.Handle(0x12, func(*mad.MAD) { got <- "counters" })

		for want, send := range map[string]func() error{
			"node Subn":         func() error { return smp.Send(t.Context(), get(0)) },
			"node SubnDirected": func() error { return smp.Send(t.Context(), &mad.MAD{Peer: mad.ToRoute(), Method: 1, Attr: 0x11}) },
			"switch":            func() error { return smp.Send(t.Context(), &mad.MAD{Peer: mad.ToLID(2), Method: 1, Attr: 0x12}) },
			"counters":          func() error { return perf.Send(t.Context(), &mad.MAD{Peer: mad.ToLID(2), Method: 1, Attr: 0x12}) },
		} {
			require.NoError(t, send())
			f.answer(f.one(), 0)
			assert.Equal(t, want, <-got)
		}
	})
}

func TestHandlerHearsOfAnUnansweredRequest(t *testing.T) {
	scenario(t, func(t *testing.T, f *fakePort) {
		agent, got := f.bind(mad.ClassSubnet, mad.Options{}), make(chan *mad.MAD)
		agent.Handle(0x11, func(m *mad.MAD) { got <- m })
		request := get(42)
		require.NoError(t, agent.Send(t.Context(), request))
		m := <-got
		require.ErrorIs(t, m.Decode(new(mad.NodeInfo)), mad.ErrTimeout)
		assert.EqualValues(t, 42, m.Modifier)
		require.NoError(t, request.Err)
	})
}

func TestSendsWithoutAnIDDiffer(t *testing.T) {
	scenario(t, func(t *testing.T, f *fakePort) {
		agent := f.bind(0x0a, mad.Options{})
		send := func(tid uint64) uint32 {
			require.NoError(t, agent.Send(t.Context(), &mad.MAD{Peer: mad.ToLID(9), Method: mad.MethodSend, TID: tid}))
			p := f.one()
			return uint32(p.TID())
		}
		first, second := send(0), send(0)
		assert.NotEqual(t, first, second)
		assert.EqualValues(t, 7, send(7))
	})
}

func TestHandlersMaySendMoreThanTheWindow(t *testing.T) {
	scenario(t, func(t *testing.T, f *fakePort) {
		f.wire = func(p *driver.Packet) error { f.answer(*p, 0); return nil }
		agent := f.bind(mad.ClassSubnet, mad.Options{Window: 1})
		var handled atomic.Int32
		agent.Handle(0x11, func(m *mad.MAD) {
			handled.Add(1)
			for i := 0; i < 3 && m.Modifier < 4; i++ {
				assert.NoError(t, agent.Send(t.Context(), get(m.Modifier+1)))
			}
		})
		require.NoError(t, agent.Send(t.Context(), get(0)))
		synctest.Wait()
		assert.EqualValues(t, 1+3+9+27+81, handled.Load())
	})
}

func TestDispatchers(t *testing.T) {
	for _, dispatchers := range []int{1, 4} {
		scenario(t, func(t *testing.T, f *fakePort) {
			agent := f.bind(mad.ClassPerformance, mad.Options{Dispatchers: dispatchers}, mad.WithMethods(mad.MethodGet))
			entered, proceed := make(chan uint64, 10), make(chan struct{})
			agent.Handle(0x12, func(m *mad.MAD) { entered <- m.TID; <-proceed })
			for tid := range uint64(10) {
				f.request(0x04, 0x01, 0x12, tid)
			}
			synctest.Wait()
			assert.Len(t, entered, dispatchers)
			close(proceed)
			for want := range uint64(10) {
				if tid := <-entered; dispatchers == 1 {
					assert.Equal(t, want, tid)
				}
			}
		})
	}
}

func TestFloodOfRequestsIsBounded(t *testing.T) {
	scenario(t, func(t *testing.T, f *fakePort) {
		agent, proceed := f.bind(mad.ClassPerformance, mad.Options{}, mad.WithMethods(mad.MethodGet)), make(chan struct{})
		var handled atomic.Int32
		agent.Handle(0x12, func(*mad.MAD) { handled.Add(1); <-proceed })
		for tid := range uint64(5000) {
			if f.request(0x04, 0x01, 0x12, tid); tid == 0 {
				synctest.Wait()
			}
		}
		// The agent's own transactions go on meanwhile.
		wait := begin(t.Context(), agent, get(0))
		f.answer(f.one(), 0)
		_, err := wait()
		require.NoError(t, err)
		close(proceed)
		synctest.Wait()
		assert.EqualValues(t, 1+4096, handled.Load())
	})
}

func TestServing(t *testing.T) {
	scenario(t, func(t *testing.T, f *fakePort) {
		agent := f.bind(mad.ClassPerformance, mad.Options{}, mad.WithMethods(mad.MethodGet, mad.MethodSet, mad.MethodTrap))
		agent.Handle(0x12, func(m *mad.MAD) { assert.NoError(t, agent.Reply(m, 0, []byte("data"))) })
		for method, response := range map[uint8]uint8{0x01: 0x81, 0x02: 0x81, 0x05: 0x07} {
			f.request(0x04, method, 0x12, 0x0102030405060708)
			p := f.one()
			assert.Equal(t, mad.Address{LID: 9, QPN: 1, QKey: 0x80010000}, p.Addr)
			assert.Equal(t, []byte{1, 4, 1, response, 0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 0, 0x12}, p.Data[:18])
			assert.Equal(t, "data\x00", string(p.Data[64:69]))
			assert.Zero(t, p.Timeout)
		}

		agent.Handle(0x12, nil)
		f.request(0x04, 0x01, 0x12, 1)
		p := f.one()
		assert.Equal(t, []byte{0x81, 0x00, 0x0c}, p.Data[3:6], "without a handler a Get is refused")
		f.request(0x04, 0x05, 0x12, 2)
		assert.Empty(t, f.drain(), "and a trap is dropped")
	})
}

func TestReplyRetracesADirectedRoute(t *testing.T) {
	scenario(t, func(t *testing.T, f *fakePort) {
		agent := f.bind(mad.ClassSubnet, mad.Options{MKey: 0x77}, mad.WithMethods(mad.MethodGet))
		agent.Handle(0x20, func(m *mad.MAD) { assert.NoError(t, agent.Reply(m, mad.StatusBusy, nil)) })
		request := driver.Packet{Addr: mad.Address{LID: 0xffff}, Data: [256]byte{
			1, 0x81, 1, 1, 0, 0, 3, 2, 17: 0x20, 32: 0x00, 0x05, 0xff, 0xff, 129: 4, 6, 193: 8, 1,
		}}
		f.deliver(request)
		request.Data[3], request.Data[4], request.Data[5] = 0x81, 0x80, 0x01
		assert.Equal(t, request, f.one(), "only the method and the status change, and our M_Key stays here")
	})
}

func TestHandlerMayCloseThePort(t *testing.T) {
	scenario(t, func(t *testing.T, f *fakePort) {
		port, closed := f.open(mad.Options{}), make(chan error, 2)
		agent, err := port.Bind(mad.ClassPerformance, 1, mad.WithMethods(mad.MethodGet))
		require.NoError(t, err)
		agent.Handle(0x12, func(*mad.MAD) { closed <- port.Close() })
		f.request(0x04, 0x01, 0x12, 1)
		f.request(0x04, 0x01, 0x12, 2)
		require.NoError(t, <-closed)
		synctest.Wait()
		assert.Empty(t, closed, "a handler began after Close")
	})
}
