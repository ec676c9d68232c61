package rxe

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	must "github.com/stretchr/testify/require"

	"github.com/verbena/verbena/mad"
	"github.com/verbena/verbena/mad/driver"
	verbs "github.com/verbena/verbena/verbs/driver"
)

func TestPerformanceCountersSaturateAndReset(t *testing.T) {
	agent := performanceAgent{read: func() (verbs.Counters, error) {
		return verbs.Counters{"tx_bytes": 1 << 40, "drop_bad_icrc": 1, "drop_malformed": 2, "tx_errors": 4, "drop_bad_pkey": 300, "drop_management": 5}, nil
	}}
	ask := func(method mad.Method, attr mad.Attribute) {
		m, err := mad.NewRequest(mad.Target{}, method, 0, attr)
		must.NoError(t, err)
		m.Class = mad.ClassPerformance
		wire, err := m.MarshalBinary()
		must.NoError(t, err)
		answer, err := agent.answer(&driver.Packet{Data: [driver.Size]byte(wire)})
		must.NoError(t, err)
		must.NoError(t, m.UnmarshalBinary(answer.Data[:]))
		must.NoError(t, m.Decode(attr))
	}
	basic := mad.PortCounters{PortSelect: 1, CounterSelect: 0xffff, CounterSelect2: 3}
	extended := mad.PortCountersExtended{PortSelect: 1, CounterSelect: 0xff, CounterSelect2: 0x3fff}

	gotBasic, gotExtended := basic, extended
	ask(mad.MethodGet, &gotBasic)
	ask(mad.MethodGet, &gotExtended)
	assert.Equal(t, mad.PortCounters{
		PortSelect: 1, CounterSelect: 0xffff, XmitData: math.MaxUint32, RcvErrors: 3, XmitDiscards: 4, RcvConstraintErrors: 255, QP1Dropped: 5,
	}, gotBasic)
	assert.Equal(t, mad.PortCountersExtended{
		PortSelect: 1, CounterSelect: 0xff, XmitData: 1 << 38, RcvErrors: 3, XmitDiscards: 4, RcvConstraintErrors: 300, QP1Dropped: 5,
	}, gotExtended)

	ask(mad.MethodSet, &basic)
	ask(mad.MethodSet, &extended)
	assert.Equal(t, mad.PortCounters{PortSelect: 1, CounterSelect: 0xffff}, basic)
	assert.Equal(t, mad.PortCountersExtended{PortSelect: 1, CounterSelect: 0xff}, extended)
}

func FuzzPerformanceAgent(f *testing.F) {
	for _, attr := range []byte{0x01, 0x12, 0x1d, 0x77} {
		f.Add([]byte{1, 4, 1, 2, 15: 9, 17: attr, 65: 1, 0xff, 0xff})
	}
	f.Fuzz(func(t *testing.T, wire []byte) {
		agent := performanceAgent{read: func() (verbs.Counters, error) { return verbs.Counters{"tx_bytes": math.MaxUint64}, nil }}
		var request driver.Packet
		copy(request.Data[:], wire)
		answer, err := agent.answer(&request)
		must.NoError(t, err)
		assert.True(t, answer.IsResponse())
		assert.Equal(t, request.Data[8:24], answer.Data[8:24], "the ID, the attribute and its modifier")
	})
}
