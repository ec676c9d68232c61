package mad_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/mad"
	"github.com/verbena/verbena/mad/driver"
)

// In these tests the peer behaves as the RMPP of Linux 6.12 does.

const getMulti = 0x14

// Linux acknowledges only when its window is full. That is an eighth of the recv_queue_size
// of ib_core, and other receivers may ask for more still.
func TestSenderFillsAWideWindow(t *testing.T) {
	for _, window := range []uint32{256, 1024, 9000} {
		scenario(t, func(t *testing.T, f *fakePort) {
			agent := f.bind(mad.ClassSubnetAdmin, mad.Options{}, mad.WithMethods(mad.MethodGetTable))
			agent.Handle(0x11, func(m *mad.MAD) { assert.NoError(t, agent.Reply(m, 0, make([]byte, 200*10_000))) })
			f.request(0x03, 0x12, 0x11, 5)
			f.deliver(against(f.one(), rmpp{ack, active, 0, 1, 1 + window}))
			start := time.Now()
			for segment := range window {
				got := rmppOf(<-f.sent)
				require.Equal(t, rmpp{data, active, 0, 2 + segment, 0}, got)
			}
			assert.Empty(t, f.drain())
			assert.Equal(t, window <= 1024, time.Since(start) == 0, "only a window that Linux can have goes in one burst")
		})
	}
}

// Linux sends again every 2 s, whatever the receiver says meanwhile.
func TestReceiverOutlastsASlowSender(t *testing.T) {
	for _, timeout := range []time.Duration{20 * time.Millisecond, mad.DefaultTimeout} {
		scenario(t, func(t *testing.T, f *fakePort) {
			wait := begin(t.Context(), f.bind(mad.ClassSubnetAdmin, mad.Options{Timeout: timeout}), tableQuery())
			query := f.one()
			f.deliver(against(query, rmpp{data, active | first, 0, 1, 0}))
			time.Sleep(mad.DefaultAttempts * 2 * time.Second)
			assert.Len(t, f.drain(), 1+mad.DefaultAttempts, "ACKs")
			f.deliver(against(query, rmpp{data, active | last, 0, 2, 21}))
			_, err := wait()
			require.NoError(t, err)
		})
	}
}

func TestALostLastACKIsRepeated(t *testing.T) {
	scenario(t, func(t *testing.T, f *fakePort) {
		wait := begin(t.Context(), f.bind(mad.ClassSubnetAdmin, mad.Options{}), tableQuery())
		only := against(f.one(), rmpp{data, active | first | last, 0, 1, 20})
		f.deliver(only)
		lost := f.one()
		_, err := wait()
		require.NoError(t, err)

		time.Sleep(2 * time.Second)
		f.deliver(only)
		assert.Equal(t, lost, f.one())
		time.Sleep(10 * time.Second)
		f.deliver(only)
		assert.Empty(t, f.drain(), "it is forgotten")
	})
}

func TestStrayPacketsLeaveAnAnswerAlone(t *testing.T) {
	scenario(t, func(t *testing.T, f *fakePort) {
		wait := begin(t.Context(), f.bind(mad.ClassSubnetAdmin, mad.Options{}), tableQuery())
		query := f.one()
		f.deliver(against(query, rmpp{data, active | first, 0, 1, 0}, filled(1, 200)...))
		f.deliver(against(f.one(), rmpp{ack, active, 0, 1, 65}))
		assert.Empty(t, f.drain())

		foreign := against(query, rmpp{data, active | last, 0, 2, 21}, 9)
		foreign.Addr.LID++
		f.deliver(foreign)
		assert.EqualValues(t, stop, rmppOf(f.one()).Type)

		f.deliver(against(query, rmpp{data, active | last, 0, 2, 21}, 2))
		results, err := wait()
		require.NoError(t, err)
		assert.Equal(t, append(filled(1, 200), 2), results[0].Answer.Data)
	})
}

func TestAnACKMustFitItsTransfer(t *testing.T) {
	scenario(t, func(t *testing.T, f *fakePort) {
		right := against(serveTable(t, f), rmpp{ack, active, 0, 1, 9})
		otherQP, otherVersion := right, right
		otherQP.Addr.QPN = 77
		otherVersion.Data[24] = 2
		f.deliver(otherQP)
		assert.Empty(t, f.drain())
		f.deliver(otherVersion)
		assert.Equal(t, rmpp{abort, active, 125, 0, 0}, rmppOf(f.one()))

		f.deliver(against(against(right, rmpp{}), rmpp{stop, active, 0, 0, 0}))
		assert.Equal(t, rmpp{abort, active, 124, 0, 0}, rmppOf(f.one()), "a fault is told of without a transfer too")
	})
}

// serveLong returns a way to send segments of requests, and the requests that the handler gets.
func serveLong(t *testing.T, f *fakePort) (send func(tid uint64, h rmpp, payload ...byte), got chan []byte) {
	t.Helper()
	agent := f.bind(mad.ClassSubnetAdmin, mad.Options{}, mad.WithMethods(getMulti))
	got = make(chan []byte, 2)
	agent.Handle(0, func(m *mad.MAD) {
		got <- m.Data
		assert.NoError(t, agent.Reply(m, 0, []byte{6}))
	})
	return func(tid uint64, h rmpp, payload ...byte) {
		model := driver.Packet{Addr: mad.Address{LID: 9, QPN: 1}, Data: [256]byte{1, 3, 1, 0x80 | getMulti}}
		model.SetTID(tid)
		f.deliver(against(model, h, payload...))
	}, got
}

func TestLongRequestAndItsAnswer(t *testing.T) {
	scenario(t, func(t *testing.T, f *fakePort) {
		send, got := serveLong(t, f)
		closing := rmpp{data, active | last, 0, 3, 21}
		send(1, closing, 3)
		assert.Empty(t, f.drain(), "it came ahead of the first")
		send(1, rmpp{data, active | first, 0, 1, 461}, filled(1, 200)...)
		assert.Equal(t, rmpp{ack, active, 0, 1, 65}, rmppOf(f.one()))
		send(1, rmpp{data, active, 0, 2, 0}, filled(2, 200)...)
		send(1, closing, 3)
		assert.Equal(t, slices.Concat(filled(1, 200), filled(2, 200), []byte{3}), <-got)
		sent := f.drain()
		require.Len(t, sent, 2)
		assert.Equal(t, rmpp{ack, active, 0, 3, 65}, rmppOf(sent[0]))
		assert.Equal(t, rmpp{data, active | first | last, 0, 1, 21}, rmppOf(sent[1]))

		send(1, closing, 3)
		assert.Equal(t, sent[0], f.one(), "the ACK was lost")
		send(1, rmpp{ack, active, 0, 0, 1}) // the requester turns to receiving
		send(1, rmpp{ack, active, 0, 1, 1})
		time.Sleep(time.Hour)
		assert.Empty(t, f.drain())
		assert.Empty(t, got)
	})
}

func TestARepeatedRequestOfOneSegmentIsServedOnce(t *testing.T) {
	scenario(t, func(t *testing.T, f *fakePort) {
		send, got := serveLong(t, f)
		for range 2 {
			send(1, rmpp{data, active | first | last, 0, 1, 21}, 1)
			assert.Equal(t, rmpp{ack, active, 0, 1, 1}, rmppOf(f.drain()[0]))
		}
		assert.Len(t, got, 1)
	})
}

func TestUnfinishedRequestsAreBounded(t *testing.T) {
	const limit = 1024
	opening := rmpp{data, active | first, 0, 1, 0}
	scenario(t, func(t *testing.T, f *fakePort) {
		send, got := serveLong(t, f)
		for tid := range uint64(limit) {
			send(tid, opening)
		}
		require.Len(t, f.drain(), limit)
		send(limit, opening)
		assert.EqualValues(t, stop, rmppOf(f.one()).Type, "in number")

		send(0, rmpp{abort, active, 127, 0, 0})
		for segment := range uint32(400) {
			send(1, rmpp{data, active, 0, 2 + segment, 0})
		}
		sent := f.drain()
		assert.EqualValues(t, stop, rmppOf(sent[len(sent)-1]).Type, "in length")

		time.Sleep(40 * time.Second)
		sent = f.drain()
		require.Len(t, sent, limit-2, "in time")
		assert.Equal(t, rmpp{abort, active, 118, 0, 0}, rmppOf(sent[0]))
		assert.Empty(t, got)
	})
}

func TestALongAnswerToASetNeedsGet(t *testing.T) {
	scenario(t, func(t *testing.T, f *fakePort) {
		agent, failed := f.bind(mad.ClassSubnetAdmin, mad.Options{}, mad.WithMethods(mad.MethodSet)), make(chan error)
		agent.Handle(0x11, func(m *mad.MAD) { failed <- agent.Reply(m, 0, make([]byte, 201)) })
		f.request(0x03, 0x02, 0x11, 5)
		require.ErrorContains(t, <-failed, "acknowledged with method Get")
		assert.Empty(t, f.drain())
	})
}

func TestBaseboardAnswersGoByTheirModifier(t *testing.T) {
	scenario(t, func(t *testing.T, f *fakePort) {
		agent, got := f.bind(mad.ClassBaseboard, mad.Options{}), make(chan *mad.MAD, 1)
		agent.Handle(0x20, func(m *mad.MAD) { got <- m })
		require.NoError(t, agent.Send(t.Context(), &mad.MAD{Peer: mad.ToLID(9), Method: mad.MethodSend, Attr: 0x20}))
		p := f.one()
		assert.Equal(t, mad.DefaultTimeout, p.Timeout)
		p.Data[23] = 1
		f.deliver(p)
		assert.EqualValues(t, 1, (<-got).Modifier)

		const theirs = 0x11223344_55667788
		require.NoError(t, agent.Send(t.Context(), &mad.MAD{Peer: mad.ToLID(9), Method: mad.MethodSend, Attr: 0x20, Modifier: 1, TID: theirs}))
		p = f.one()
		assert.EqualValues(t, theirs, p.TID())
		assert.Zero(t, p.Timeout)
	})
}
