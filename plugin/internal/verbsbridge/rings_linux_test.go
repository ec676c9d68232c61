package verbsbridge

import (
	"bytes"
	"log/slog"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/rig/leakcheck"
	"github.com/verbena/verbena/internal/shmem"
	"github.com/verbena/verbena/plugin/bridge"
	"github.com/verbena/verbena/verbs/driver"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	leakcheck.Main(m)
}

func ringPair(t testing.TB) (writer, reader *bridge.Ring) {
	writer, fd, err := bridge.NewRing(completionRingSize)
	require.NoError(t, err)
	defer shmem.CloseFD(fd)
	reader, err = bridge.OpenRing(fd)
	require.NoError(t, err)
	t.Cleanup(writer.Close)
	t.Cleanup(reader.Close)
	return writer, reader
}

// publish splits data into records, each after a byte of length.
func publish(t testing.TB, ring *bridge.Ring, data []byte) {
	for len(data) > 0 {
		n := min(int(data[0]), len(data)-1)
		record, err := ring.Reserve(n)
		require.NoError(t, err)
		copy(record, data[1:])
		data = data[1+n:]
	}
	ring.Publish()
}

// lone is a client with no plugin behind it.
type lone struct{ err error }

func (l *lone) Err() error            { return l.err }
func (*lone) Gone() <-chan struct{}   { return nil }
func (l *lone) Break(err error) error { l.err = err; return err }

func completion(ticket uint64, length uint32) []byte {
	record := make([]byte, 1+completionLen)
	record[0] = completionLen
	putCompletion(record[1:], &driver.WC{ID: ticket, Len: length})
	return record
}

// FuzzCompletions checks that whatever a plugin publishes, the host's caller gets
// only completions of its own requests, each once and within its buffer.
func FuzzCompletions(f *testing.F) {
	f.Add(slices.Concat(completion(1<<32|1, 8), completion(2<<32|2, 8), completion(2<<32|2, 8)))
	f.Add(slices.Concat(completion(2<<32, math.MaxUint32), completion(1<<32|9, 0), completion(3<<32, 0), []byte{3, 1, 2, 3}))
	f.Fuzz(func(t *testing.T, data []byte) {
		writer, reader := ringPair(t)
		all, sends, recvs := new(ledgers), newLedger(3, true), newLedger(3, false)
		outstanding := map[uint64]bool{}
		for i, l := range []*ledger{sends, recvs} {
			all.renew(l)
			for j := range 3 {
				id := uint64(100 + 10*i + j)
				l.issue(id, 8, j != 0)
				outstanding[id] = true
			}
		}
		publish(t, writer, data)
		writer.Flag(flagCurrent).Store(1)
		q := &completionQueue{out: &outbox{client: new(lone)}, ledgers: all, ring: reader}
		for wcs := make([]driver.WC, 2); ; {
			n, _ := q.poll(wcs)
			for _, wc := range wcs[:n] {
				require.True(t, outstanding[wc.ID], "%+v", wc)
				require.True(t, wc.Len <= 8 || wc.Err() != nil || wc.Op == driver.WCRecvWriteImm, "%+v", wc)
				delete(outstanding, wc.ID)
			}
			if n == 0 {
				break
			}
		}
		require.LessOrEqual(t, max(sends.room, recvs.room), 3)
	})
}

// handles has every handle below 10, as itself.
type handles struct{}

func (handles) Get(_ string, h handle) (any, error) {
	if h >= 10 {
		return nil, bridge.ErrHandle
	}
	return h, nil
}

// recorder is a pump whose driver keeps copies of its requests. Queue 1 is
// connected, and queue 2 sends datagrams.
type recorder struct {
	pump
	sends []driver.SendWR
	recvs []driver.RecvWR
}

var recorderCap = driver.QPCap{SendDepth: 8, RecvDepth: 8, SendSGE: 2, RecvSGE: 2, Inline: 16}

func newRecorder(t testing.TB) (r *recorder, requests *bridge.Ring) {
	r = new(recorder)
	r.init(&driver.Table{Progress: func(any) {}}, handles{}, formatOf(driver.Def.Version()))
	requests, r.ring = ringPair(t)
	bell, fd, err := bridge.NewBell()
	require.NoError(t, err)
	r.bell = bell
	t.Cleanup(func() {
		r.running.Wait()
		bell.Close()
		shmem.CloseFD(fd)
	})
	qp := driver.QP{Cap: recorderCap}
	qp.PostSend = func(wrs []driver.SendWR) (int, error) {
		for _, wr := range wrs {
			if wr.SGL, wr.Inline = append([]driver.SGE(nil), wr.SGL...), bytes.Clone(wr.Inline); wr.Bind != nil {
				wr.Bind = new(*wr.Bind)
			}
			r.sends = append(r.sends, wr)
		}
		return len(wrs), nil
	}
	qp.PostRecv = func(wrs []driver.RecvWR) (int, error) {
		for _, wr := range wrs {
			r.recvs = append(r.recvs, driver.RecvWR{ID: wr.ID, SGL: slices.Clone(wr.SGL)})
		}
		return len(wrs), nil
	}
	r.queues[1], r.queues[2] = &queuePair{QP: qp}, &queuePair{QP: qp, datagram: true}
	return r, requests
}

// FuzzRequests checks that whatever a host publishes, the driver gets only
// requests that fit their queue.
func FuzzRequests(f *testing.F) {
	for _, h := range []head{
		{kind: recordSend, op: driver.OpFetchAdd, target: 1}, {kind: recordSend, op: driver.OpBindMW, target: 1},
		{kind: recordSend, flags: driver.FlagInline, target: 2}, {kind: recordRecv, target: 1}, {kind: recordArm, target: 1},
	} {
		for _, n := range []byte{headLen + sgeLen, sendLen + bindLen} {
			record := make([]byte, 1+n)
			record[0] = n
			h.put(record[1:])
			f.Add(record)
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		r, requests := newRecorder(t)
		publish(t, requests, data)
		r.drain(math.MaxInt)
		for _, wr := range r.sends {
			require.True(t, len(wr.SGL) <= 2 && len(wr.Inline) <= 16 && (wr.Op == driver.OpBindMW) == (wr.Bind != nil), "%+v", wr)
		}
		for _, wr := range r.recvs {
			require.LessOrEqual(t, len(wr.SGL), 2)
		}
	})
}

func TestRequestsCrossUnchanged(t *testing.T) {
	r, requests := newRecorder(t)
	out, sgl := &outbox{client: new(lone), format: r.format, ring: requests}, []driver.SGE{{Addr: 1 << 60, Length: 2, LKey: 3}, {Addr: 4, Length: 5, LKey: 6}}
	var want []driver.SendWR
	for h, wrs := range [][]driver.SendWR{1: {
		{Op: driver.OpWriteImm, Flags: driver.FlagFence, Imm: 7, SGL: sgl, RemoteAddr: 1 << 61, RKey: 8, RemoteSRQ: 9},
		{Op: driver.OpCompareSwap, SGL: sgl[:1], Compare: 1 << 62, Operand: 1 << 63},
		{Op: driver.OpAtomicWrite, RemoteAddr: 8, RKey: 1, Operand: 1<<63 | 1},
		{Op: driver.OpSend, Flags: driver.FlagInline, Inline: []byte("odd")},
		{Op: driver.OpBindMW, Bind: &driver.Bind{MW: handle(3), MR: handle(4), Addr: 1 << 50, Length: 1 << 40, Access: driver.RemoteRead, RKey: 5}},
	}, 2: {
		{Op: driver.OpSend, SGL: sgl, AH: handle(5), RemoteQPN: 10, QKey: 11},
	}} {
		q := &workQueue{out: out, ledger: newLedger(8, true), handle: handle(h), maxSGE: 2, maxInline: 16, datagram: h == 2}
		_, err := q.postSend(wrs)
		require.NoError(t, err)
		for ticket, wr := range wrs {
			wr.ID = uint64(ticket)
			want = append(want, wr)
		}
	}
	r.drain(math.MaxInt)
	assert.Equal(t, want, r.sends)
}

func TestSendSlotsAreFreedInOrder(t *testing.T) {
	all, l := new(ledgers), newLedger(4, true)
	all.renew(l)
	var tickets []uint64
	for i, signaled := range []bool{false, true, false, true} {
		tickets = append(tickets, l.issue(uint64(i), 0, signaled))
	}
	redeem := func(i int) bool { return all.redeem(&driver.WC{ID: tickets[i]}) }
	require.True(t, l.full())
	require.True(t, redeem(3))
	assert.Equal(t, 1, l.room, "an earlier signaled request keeps its slot")
	require.True(t, redeem(1))
	assert.Equal(t, 4, l.room)
	assert.False(t, redeem(1), "twice")

	tickets[0] = l.issue(0, 0, true)
	all.renew(l)
	assert.False(t, redeem(0), "after a reset")
	assert.Equal(t, 4, l.room)
}
