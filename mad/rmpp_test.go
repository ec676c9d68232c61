package mad_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/mad"
	"github.com/verbena/verbena/mad/driver"
)

// rmpp is the RMPP header, as the specification lays it out.
type rmpp struct {
	Type, Flags, Status uint8
	Segment, Length     uint32
}

const (
	data, ack, stop, abort = 1, 2, 3, 4
	active, first, last    = 1, 2, 4
)

func rmppOf(p driver.Packet) rmpp {
	return rmpp{p.Data[25], p.Data[26] & 7, p.Data[27], be.Uint32(p.Data[28:]), be.Uint32(p.Data[32:])}
}

// against returns an RMPP packet of subnet administration that goes against p.
func against(p driver.Packet, h rmpp, payload ...byte) driver.Packet {
	out := driver.Packet{Addr: p.Addr}
	copy(out.Data[:24], p.Data[:])
	out.Data[3] ^= 0x80
	out.Data[24], out.Data[25], out.Data[26], out.Data[27] = 1, h.Type, h.Flags, h.Status
	be.PutUint32(out.Data[28:], h.Segment)
	be.PutUint32(out.Data[32:], h.Length)
	copy(out.Data[56:], payload)
	return out
}

func tableQuery() *mad.MAD {
	return &mad.MAD{Peer: mad.ToLID(9), Method: mad.MethodGetTable, Attr: mad.AttrNodeRecord}
}

func filled(b byte, n int) []byte { return bytes.Repeat([]byte{b}, n) }

func TestTableOfThreeSegments(t *testing.T) {
	scenario(t, func(t *testing.T, f *fakePort) {
		agent, got := f.bind(mad.ClassSubnetAdmin, mad.Options{}), make(chan []mad.NodeRecord)
		go func() {
			records, err := mad.GetTable(t.Context(), agent, mad.ToLID(9), mad.NodeRecord{Info: mad.NodeInfo{Type: mad.NodeSwitch}}, mad.NodeRecordType)
			assert.NoError(t, err)
			got <- records
		}()
		query := f.one()
		assert.Equal(t, []byte{0, 0, 0, 0, 0, 0, 0, 0x10, 0, 0, 0, 0, 0, 0, 2}, query.Data[48:63])

		table := make([]byte, 4*112)
		for i := range 4 {
			table[112*i+1] = byte(10 + i)
			copy(table[112*i+44:], fmt.Sprint("node ", i))
		}
		segment := func(h rmpp, payload []byte) {
			p := against(query, h, payload...)
			p.Data[45] = 112 / 8
			f.deliver(p)
		}
		segment(rmpp{data, active | first, 0, 1, 448 + 3*20}, table[:200])
		reply := f.one()
		assert.Equal(t, query.Data[:24], reply.Data[:24])
		assert.Equal(t, rmpp{ack, active, 0, 1, 65}, rmppOf(reply))
		segment(rmpp{data, active, 0, 2, 0}, table[200:400])
		assert.Empty(t, f.drain(), "no ACK within the window")
		segment(rmpp{data, active | last, 0, 3, 20 + 48}, table[400:])
		assert.Equal(t, rmpp{ack, active, 0, 3, 65}, rmppOf(f.one()))

		records := <-got
		require.Len(t, records, 4)
		for i, r := range records {
			assert.Equal(t, mad.NodeRecord{LID: uint16(10 + i), Description: mad.NodeDescription(fmt.Sprint("node ", i))}, r)
		}
	})
}

func TestSegmentsLostRepeatedAndSlow(t *testing.T) {
	scenario(t, func(t *testing.T, f *fakePort) {
		wait := begin(t.Context(), f.bind(mad.ClassSubnetAdmin, mad.Options{Attempts: 2}), tableQuery())
		earlier, query := <-f.sent, <-f.sent
		one := against(query, rmpp{data, active | first, 0, 1, 0}, filled(1, 200)...)
		two := against(query, rmpp{data, active, 0, 2, 0}, filled(2, 200)...)
		three := against(query, rmpp{data, active | last, 0, 3, 21}, 3)

		f.deliver(two)
		assert.Empty(t, f.drain(), "it came ahead of the first")
		for _, p := range []driver.Packet{one, one, three} {
			f.deliver(p)
			assert.Equal(t, rmpp{ack, active, 0, 1, 65}, rmppOf(f.one()))
		}
		f.deliver(against(earlier, rmpp{data, active | first, 0, 1, 0}, filled(9, 200)...))
		assert.EqualValues(t, stop, rmppOf(f.one()).Type, "one answer is enough")

		// The whole takes longer than the attempts would last, but it progresses.
		for i, p := range []driver.Packet{two, three} {
			time.Sleep(2 * mad.DefaultTimeout)
			reminders := f.drain()
			require.Len(t, reminders, 2)
			assert.Equal(t, rmpp{ack, active, 0, uint32(1 + i), 65}, rmppOf(reminders[1]))
			f.deliver(p)
		}
		results, err := wait()
		require.NoError(t, err)
		assert.Equal(t, append(append(filled(1, 200), filled(2, 200)...), 3), results[0].Answer.Data)
	})
}

func TestBrokenTransfers(t *testing.T) {
	opening := rmpp{data, active | first, 0, 1, 0}
	for name, c := range map[string]struct {
		packets []rmpp
		err     error
		told    rmpp
	}{
		"sender aborts":       {[]rmpp{opening, {abort, active, 118, 0, 0}}, mad.ErrAborted, rmpp{ack, active, 0, 1, 65}},
		"sender falls silent": {[]rmpp{opening}, mad.ErrTimeout, rmpp{abort, active, 126, 0, 0}},
		"first flag missing":  {[]rmpp{{data, active, 0, 1, 0}}, mad.ErrAborted, rmpp{abort, active, 120, 0, 0}},
		"unknown type":        {[]rmpp{{9, active, 0, 1, 0}}, mad.ErrAborted, rmpp{abort, active, 121, 0, 0}},
		"data with a status":  {[]rmpp{opening, {data, active, 1, 2, 0}}, mad.ErrAborted, rmpp{abort, active, 124, 0, 0}},
		"abort for no reason": {[]rmpp{opening, {abort, active, 5, 0, 0}}, mad.ErrAborted, rmpp{abort, active, 124, 0, 0}},
		"last is too long":    {[]rmpp{opening, {data, active | last, 0, 2, 221}}, mad.ErrAborted, rmpp{abort, active, 119, 0, 0}},
		"last is too short":   {[]rmpp{opening, {data, active | last, 0, 2, 19}}, mad.ErrAborted, rmpp{abort, active, 119, 0, 0}},
		"less than announced": {[]rmpp{{data, active | first, 0, 1, 900}, {data, active | last, 0, 2, 30}}, mad.ErrAborted, rmpp{abort, active, 119, 0, 0}},
		"more than announced": {[]rmpp{{data, active | first, 0, 1, 300}, {data, active, 0, 2, 0}}, mad.ErrAborted, rmpp{abort, active, 119, 0, 0}},
		"beyond the limit":    {[]rmpp{{data, active | first, 0, 1, 1 << 30}}, mad.ErrLimit, rmpp{stop, active, 1, 0, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, f *fakePort) {
				wait := begin(t.Context(), f.bind(mad.ClassSubnetAdmin, mad.Options{}), tableQuery())
				query := f.one()
				for _, h := range c.packets {
					f.deliver(against(query, h))
				}
				results, _ := wait()
				require.ErrorIs(t, results[0].Err, c.err)
				sent := f.drain()
				assert.Equal(t, c.told, rmppOf(sent[len(sent)-1]))
			})
		})
	}
}

// serveTable answers one query with 450 bytes, and returns the first segment.
func serveTable(t *testing.T, f *fakePort) driver.Packet {
	t.Helper()
	agent := f.bind(mad.ClassSubnetAdmin, mad.Options{Attempts: 2}, mad.WithMethods(mad.MethodGetTable))
	agent.Handle(0x11, func(m *mad.MAD) { assert.NoError(t, agent.Reply(m, 0, filled(7, 450))) })
	f.request(0x03, 0x12, 0x11, 5)
	return f.one()
}

func TestSenderKeepsToTheWindow(t *testing.T) {
	scenario(t, func(t *testing.T, f *fakePort) {
		opening := serveTable(t, f)
		assert.EqualValues(t, 0x92, opening.Method())
		assert.Equal(t, rmpp{data, active | first, 0, 1, 450 + 3*20}, rmppOf(opening))
		f.deliver(against(opening, rmpp{ack, active, 0, 1, 2}))
		assert.Equal(t, rmpp{data, active, 0, 2, 0}, rmppOf(f.one()))
		time.Sleep(mad.DefaultTimeout)
		assert.Equal(t, rmpp{data, active, 0, 2, 0}, rmppOf(f.one()), "it goes back to the last ACK")
		f.deliver(against(opening, rmpp{ack, active, 0, 2, 10}))
		closing := f.one()
		assert.Equal(t, rmpp{data, active | last, 0, 3, 70}, rmppOf(closing))
		assert.Equal(t, append(filled(7, 50), filled(0, 150)...), closing.Data[56:])
		f.deliver(against(opening, rmpp{ack, active, 0, 3, 10}))
		time.Sleep(time.Hour)
		assert.Empty(t, f.drain())
	})
}

func TestSenderGivesUp(t *testing.T) {
	for reason, h := range map[uint8]rmpp{
		0: {stop, active, 1, 0, 0}, 121: {9, active, 0, 1, 9}, 122: {ack, active, 0, 1, 0}, 123: {ack, active, 0, 2, 9},
		124: {ack, active, 1, 1, 9}, 126: {ack, active, 0, 0, 1},
	} {
		scenario(t, func(t *testing.T, f *fakePort) {
			f.deliver(against(serveTable(t, f), h))
			time.Sleep(time.Hour)
			if sent := f.drain(); reason == 0 {
				assert.Empty(t, sent)
			} else {
				assert.Equal(t, rmpp{abort, active, reason, 0, 0}, rmppOf(sent[len(sent)-1]))
				assert.EqualValues(t, 0x92, sent[len(sent)-1].Method())
			}
		})
	}
}

func TestSegmentedRequests(t *testing.T) {
	scenario(t, func(t *testing.T, f *fakePort) {
		agent, got := f.bind(mad.ClassSubnetAdmin, mad.Options{}, mad.WithMethods(0x14)), make(chan []byte, 2)
		agent.Handle(0, func(m *mad.MAD) { got <- m.Data })
		model := driver.Packet{Addr: mad.Address{LID: 9}, Data: [256]byte{1, 3, 1, 0x94}}
		f.deliver(against(model, rmpp{data, active | first, 0, 1, 80_000}))
		assert.Equal(t, rmpp{stop, active, 1, 0, 0}, rmppOf(f.one()))
		f.deliver(against(model, rmpp{data, active | first | last, 0, 1, 22}, 4, 5))
		assert.Equal(t, rmpp{ack, active, 0, 1, 1}, rmppOf(f.one()))
		assert.Equal(t, []byte{4, 5}, <-got)
	})
}

func TestTablesCrossALossyWire(t *testing.T) {
	for seed, size := range []int{0, 1, 2, 25, 115, 116, 3000} {
		scenario(t, func(t *testing.T, f *fakePort) {
			var mu sync.Mutex
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			f.wire = func(p *driver.Packet) error {
				mu.Lock()
				fate := random.IntN(20)
				mu.Unlock()
				switch packet := *p; fate {
				case 0:
				case 1:
					time.AfterFunc(3*mad.DefaultTimeout/2, func() { f.deliver(packet) })
				case 2:
					f.deliver(packet)
					f.deliver(packet)
				default:
					f.deliver(packet)
				}
				return nil
			}
			var want []mad.NodeRecord
			var table []mad.Attribute
			for i := range size {
				want = append(want, mad.NodeRecord{LID: uint16(i), Info: mad.NodeInfo{NodeGUID: mad.GUID(i)}})
				table = append(table, new(want[i]))
			}
			options := mad.Options{Attempts: 12}
			server := f.bind(mad.ClassSubnetAdmin, options, mad.WithMethods(mad.MethodGetTable))
			server.Handle(mad.AttrNodeRecord, func(m *mad.MAD) { assert.NoError(t, server.ReplyTable(m, table)) })
			got, err := mad.GetTable(t.Context(), f.bind(mad.ClassSubnetAdmin, options), mad.ToLID(7), mad.NodeRecord{}, 0)
			require.NoError(t, err)
			assert.Equal(t, want, got)
			time.Sleep(time.Hour)
		})
	}
}

// FuzzRMPP plays any packets against an agent that both awaits a table and
// sends one. Whatever they are, the transaction must end.
func FuzzRMPP(f *testing.F) {
	f.Add([]byte{1, 1, data, active | first, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 1, data, active | last, 0, 0, 0, 0, 2, 0, 0, 0, 30})
	f.Add([]byte{0, 1, ack, active, 0, 0, 0, 0, 1, 0xff, 0xff, 0xff, 0xff, 1, 2, abort, active, 9, 0, 0, 0, 0, 0, 0, 0, 0})
	f.Fuzz(func(t *testing.T, script []byte) {
		scenario(t, func(t *testing.T, f *fakePort) {
			ours := []driver.Packet{serveTable(t, f)}
			wait := begin(t.Context(), f.bind(mad.ClassSubnetAdmin, mad.Options{}), tableQuery())
			ours = append(ours, f.one())
			for script = script[:min(len(script), 13*200)]; len(script) >= 13; script = script[13:] {
				p := against(ours[script[0]%2], rmpp{})
				copy(p.Data[24:36], script[1:])
				f.deliver(p)
			}
			results, _ := wait()
			require.NotEqual(t, results[0].Answer == nil, results[0].Err == nil)
			time.Sleep(time.Hour)
		})
	})
}
