package verbsbridge

import (
	"context"
	"encoding/hex"
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/plugin/bridge"
	"github.com/verbena/verbena/plugin/internal/crossing"
	"github.com/verbena/verbena/plugin/internal/derive"
	"github.com/verbena/verbena/verbs/driver"
)

// grownTable is a copy of the table of verbs, with calls of which the bridge knows nothing.
type grownTable struct {
	driver.Table
	CreateFlow  func(hca driver.Handle, config flowConfig) (driver.Handle, error)
	AwaitFlow   func(ctx context.Context, flow driver.Handle, port uint8, packets int) (bytes uint64, dropped bool, err error)
	DestroyFlow func(flow driver.Handle) error
}

type flowConfig struct {
	_     [0]func()
	PD    driver.Handle
	Group driver.GID
}

func TestANewCallNeedsNoCodeHere(t *testing.T) {
	var got []any
	theirs := &grownTable{
		Table: driver.Table{
			OpenContext: func() (any, error) { return "the context", nil },
			AllocPD:     func(any) (any, error) { return "the PD", nil },
		},
		CreateFlow: func(hca any, config flowConfig) (any, error) {
			got = append(got, hca, config.PD, config.Group)
			return "the flow", nil
		},
		AwaitFlow: func(_ context.Context, flow any, port uint8, packets int) (uint64, bool, error) {
			got = append(got, flow, port, packets)
			return math.MaxUint64, true, nil
		},
		DestroyFlow: func(any) error { return nil },
	}
	rules := verbsRules
	rules.ByName = true
	plan := derive.Must[grownTable, handle]("verbs", rules)
	stub := crossing.Stub{Methods: map[string]crossing.Handler{}}
	plan.Stub(crossing.NewServer(new(crossing.Local), &stub), theirs)
	remote := &crossing.Remote{Wait: func(ctx context.Context, r crossing.Request) ([]byte, error) {
		return stub.Methods[r.Method](ctx, r.Body, nil)
	}}
	remote.Call = func(r crossing.Request) ([]byte, error) { return remote.Wait(t.Context(), r) }
	ours := plan.Proxy(crossing.NewClient(remote, 0, 0))

	hca, err := ours.OpenContext()
	require.NoError(t, err)
	pd, err := ours.AllocPD(hca)
	require.NoError(t, err)
	flow, err := ours.CreateFlow(hca, flowConfig{PD: pd, Group: driver.GID{0xff}})
	require.NoError(t, err)
	bytes, dropped, err := ours.AwaitFlow(t.Context(), flow, 2, 3)
	require.NoError(t, err)
	assert.Equal(t, []any{uint64(math.MaxUint64), true}, []any{bytes, dropped})
	assert.Equal(t, []any{"the context", "the PD", driver.GID{0xff}, "the flow", uint8(2), 3}, got)

	require.NoError(t, ours.DestroyFlow(flow))
	assert.ErrorIs(t, ours.DestroyFlow(flow), bridge.ErrHandle)
	_, err = ours.AllocPD(pd)
	assert.ErrorContains(t, err, "is no verbs.Context")
}

var format10 = formatOf(iface.V(1, 0))

func unhex(t *testing.T, text string) []byte {
	data, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	require.NoError(t, err)
	return data
}

func oneRecord(body []byte) []byte { return append([]byte{byte(len(body))}, body...) }

// Programs that are out there read and write these bytes. Queue 2 sends datagrams.
func TestFrozenRequests(t *testing.T) {
	sgl := []driver.SGE{{Addr: 0x1112131415161718, Length: 8, LKey: 0x21222324}}
	const sge = " 1817161514131211 08000000 24232221"
	for _, c := range []struct {
		minor uint8
		queue handle
		wr    driver.SendWR
		bytes string
	}{
		{0, 1, driver.SendWR{Op: driver.OpWriteImm, Flags: driver.FlagSignaled | driver.FlagFence, Imm: 7, SGL: sgl, RemoteAddr: 0x3132, RKey: 0x41, RemoteSRQ: 0x51},
			"01 01 0300 07000000 0100000000000000 0000000000000000 3231000000000000 41000000 51000000" + sge},
		{0, 1, driver.SendWR{Op: driver.OpCompareSwap, SGL: sgl, Compare: 0x61, Operand: 0x71},
			"01 05 0000 00000000 0100000000000000 0000000000000000 0000000000000000 00000000 00000000 6100000000000000 7100000000000000" + sge},
		{0, 1, driver.SendWR{Op: driver.OpBindMW, Bind: &driver.Bind{MW: handle(3), MR: handle(4), Addr: 5, Length: 6, Access: driver.RemoteRead, RKey: 0x81}},
			"01 08 0000 00000000 0100000000000000 0000000000000000 0000000000000000 00000000 00000000" +
				" 0300000000000000 0400000000000000 0500000000000000 0600000000000000 04000000 81000000"},
		{0, 2, driver.SendWR{Op: driver.OpSend, Flags: driver.FlagInline, Inline: []byte("abc"), AH: handle(5), QKey: 0x91, RemoteQPN: 0xa1},
			"01 02 0800 00000000 0200000000000000 0000000000000000 0500000000000000 91000000 a1000000 616263"},
		{1, 1, driver.SendWR{Op: driver.OpAtomicWrite, RemoteAddr: 8, RKey: 0x41, Operand: 0x71},
			"01 0f 0000 00000000 0100000000000000 0000000000000000 0800000000000000 41000000 00000000 0000000000000000 7100000000000000"},
	} {
		t.Run(c.wr.Op.String(), func(t *testing.T) {
			format := formatOf(iface.V(1, c.minor))
			writer, reader := ringPair(t)
			out := &outbox{client: new(lone), format: format, ring: writer}
			q := &workQueue{out: out, ledger: newLedger(1, true), handle: c.queue, maxSGE: 1, maxInline: 8, datagram: c.queue == 2}
			_, err := q.postSend([]driver.SendWR{c.wr})
			require.NoError(t, err)
			record, err := reader.Next()
			require.NoError(t, err)
			assert.Equal(t, unhex(t, c.bytes), record)

			r, requests := newRecorder(t)
			r.format = format
			publish(t, requests, oneRecord(unhex(t, c.bytes)))
			r.drain(math.MaxInt)
			assert.Equal(t, []driver.SendWR{c.wr}, r.sends)
		})
	}

	// Bytes 4 to 7 of a receive are whatever the ring held before.
	r, requests := newRecorder(t)
	publish(t, requests, oneRecord(unhex(t, "02 00 0000 deadbeef 0100000000000000 0900000000000000"+sge)))
	r.drain(math.MaxInt)
	assert.Equal(t, []driver.RecvWR{{ID: 9, SGL: sgl}}, r.recvs)
}

const frozenCompletion = "0000000001000000 00 80 0300 08000000 11000000 21000000 31000000 41000000 5100 6100 7100 81 91"

// pollRecord gives a record to a host that has posted a receive with the ID 5.
func pollRecord(t *testing.T, record []byte) (driver.WC, error) {
	writer, reader := ringPair(t)
	all, recvs := new(ledgers), newLedger(1, false)
	all.renew(recvs)
	recvs.issue(5, 8, true)
	publish(t, writer, oneRecord(record))
	writer.Flag(flagCurrent).Store(1)
	wcs := make([]driver.WC, 1)
	_, err := (&completionQueue{out: &outbox{client: new(lone)}, ledgers: all, ring: reader}).poll(wcs)
	return wcs[0], err
}

func TestFrozenCompletionMayGrow(t *testing.T) {
	frozen := unhex(t, frozenCompletion)
	want := driver.WC{
		ID: 1 << 32, Op: driver.WCRecv, Flags: driver.WCWithGRH | driver.WCWithImm, Len: 8, Imm: 0x11, QPN: 0x21, VendorErr: 0x31,
		SrcQPN: 0x41, SrcLID: 0x51, SrcUDPPort: 0x61, PKeyIndex: 0x71, ServiceLevel: 0x81, PathBits: 0x91,
	}
	written := make([]byte, completionLen)
	putCompletion(written, &want)
	assert.Equal(t, frozen, written)

	want.ID = 5
	for _, more := range []int{0, 8, 100} {
		got, err := pollRecord(t, slices.Concat(frozen, make([]byte, more)))
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	for name, record := range map[string][]byte{"short": frozen[:39], "with an unknown field": append(frozen, 0, 1)} {
		_, err := pollRecord(t, record)
		assert.ErrorIs(t, err, bridge.ErrRing, name)
	}
}

func TestWhatTheVersionLacksIsNotPosted(t *testing.T) {
	writer, _ := ringPair(t)
	q := &workQueue{out: &outbox{client: new(lone), format: format10, ring: writer}, ledger: newLedger(1, true)}
	for _, wr := range []driver.SendWR{{Op: driver.OpAtomicWrite}, {Op: 200}, {Op: driver.OpSend, Flags: 1 << 15}} {
		wrs := []driver.SendWR{wr}
		var err error
		assert.Zero(t, testing.AllocsPerRun(10, func() { _, err = q.postSend(wrs) }))
		assert.ErrorIs(t, err, errors.ErrUnsupported)
	}
	assert.Zero(t, writer.Backlog())
}

func TestWhatTheVersionLacksIsNotRead(t *testing.T) {
	for name, c := range map[string]struct {
		head
		length int
	}{
		"a later opcode":      {head{kind: recordSend, op: driver.OpAtomicWrite, target: 1}, sendLen + operandsLen},
		"a flag of a send":    {head{kind: recordSend, flags: 1 << 15, target: 1}, sendLen},
		"a flag of a receive": {head{kind: recordRecv, flags: 1, target: 1}, headLen},
		"a kind":              {head{kind: 99, target: 1}, headLen},
		"a field of a send":   {head{kind: recordSend, target: 1}, sendLen + 8},
		"a field of a recv":   {head{kind: recordRecv, target: 1}, headLen + 8},
		"a field of a bind":   {head{kind: recordSend, op: driver.OpBindMW, target: 1}, sendLen + bindLen + 8},
		"a field of a hint":   {head{kind: recordProgress, target: 1}, headLen + 8},
	} {
		r, requests := newRecorder(t)
		r.format = format10
		record := make([]byte, c.length)
		c.put(record)
		if c.length > headLen {
			record[c.length-1] = 1
		}
		publish(t, requests, oneRecord(record))
		r.drain(math.MaxInt)
		assert.True(t, r.stopped, name)
		assert.Zero(t, len(r.sends)+len(r.recvs), name)
	}
}

// A control call's structs cross by themselves. These do not: give a new field its
// place in the records of the version that brings it, and then add it here.
func TestRecordsHaveEveryField(t *testing.T) {
	for sample, want := range map[any]string{
		new(driver.SendWR): "ID Op Flags Imm SGL Inline RemoteAddr RKey RemoteSRQ Compare Operand AH RemoteQPN QKey Bind",
		new(driver.RecvWR): "ID SGL",
		new(driver.SGE):    "Addr Length LKey",
		new(driver.Bind):   "MW MR Addr Length Access RKey",
		new(driver.WC):     "ID Status Op Flags Len Imm QPN VendorErr SrcQPN SrcLID SrcUDPPort PKeyIndex ServiceLevel PathBits Time",
	} {
		var names []string
		for field := range reflect.TypeOf(sample).Elem().Fields() {
			if field.IsExported() {
				names = append(names, field.Name)
			}
		}
		assert.ElementsMatch(t, strings.Fields(want), names, "%T", sample)
	}
}
