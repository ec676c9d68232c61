package fabric_test

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/rig/fabrictest"
	"github.com/verbena/verbena/internal/tool/fabric"
	"github.com/verbena/verbena/mad"
)

func readAll(t *testing.T, model *fabrictest.Model) (*fabric.Client, *fabric.CounterReport) {
	t.Helper()
	client, report := connect(t, model), fabric.AllPorts(discover(t, model))
	require.NoError(t, client.ReadCounters(t.Context(), report))
	return client, report
}

func TestCountersAreAsWideAsThePortHasThem(t *testing.T) {
	for name, c := range map[string]struct {
		class     *mad.ClassPortInfo
		want      map[string]uint64
		saturated []string
	}{
		"no ClassPortInfo": {nil, map[string]uint64{"xmit_data": math.MaxUint32, "link_downed": 255}, []string{"xmit_data", "link_downed"}},
		"extended traffic": {
			&mad.ClassPortInfo{CapabilityMask: mad.PerfCapExtendedNoIETF | mad.PerfCapXmitWait},
			map[string]uint64{"xmit_data": math.MaxUint64 - 1, "link_downed": 255, "xmit_wait": 3}, []string{"link_downed"},
		},
		"extended errors": {
			&mad.ClassPortInfo{CapabilityMask: mad.PerfCapExtended | mad.PerfCapQP1Dropped, CapabilityMask2: mad.PerfCap2ExtendedErrors},
			map[string]uint64{"xmit_data": math.MaxUint64 - 1, "link_downed": 1000, "unicast_rcv_packets": 8, "qp1_dropped": 5}, nil,
		},
	} {
		model := fabrictest.NewModel(fabrictest.FatTree(2))
		node := model.Node("core0")
		node.PerfClass = c.class
		*node.Counters[2] = mad.PortCounters{XmitData: math.MaxUint32, LinkDowned: 255, XmitWait: 3, QP1Dropped: 4}
		*node.Extended[2] = mad.PortCountersExtended{XmitData: math.MaxUint64 - 1, LinkDowned: 1000, UnicastRcvPackets: 8, QP1Dropped: 5}
		_, report := readAll(t, model)
		require.Len(t, report.Ports, 12)
		report.Filter(true, false)
		require.Len(t, report.Ports, 1, name)
		assert.Equal(t, c.want, report.Ports[0].Counters, name)
		assert.Equal(t, c.saturated, report.Ports[0].Saturated, name)
	}
}

func TestResetClearsOnlyWhatWasShown(t *testing.T) {
	model := fabrictest.NewModel(fabrictest.FatTree(2))
	model.Node("host1").PerfClass = &mad.ClassPortInfo{CapabilityMask: mad.PerfCapExtended, CapabilityMask2: mad.PerfCap2ExtendedErrors}
	*model.Node("host1").Extended[1] = mad.PortCountersExtended{XmitData: 9, LinkDowned: 2}
	model.Node("host0").Counters[1].LinkDowned = 1
	var sets [][]byte
	for _, name := range []string{"host0", "host1", "core0"} {
		model.Node(name).Tamper = func(m *mad.MAD, _ mad.Attribute) bool {
			if m.Method == mad.MethodSet {
				sets = append(sets, append([]byte{byte(m.Attr)}, m.Data[1:8]...))
			}
			return name != "host0" || m.Attr != mad.AttrPortCountersExtended
		}
	}
	client, report := readAll(t, model)
	report.Filter(true, true)
	require.NoError(t, client.ResetCounters(t.Context(), report))

	assert.Equal(t, [][]byte{{0x12, 1, 0, 4, 0, 0, 0, 0}, {0x1d, 1, 0, 0, 0, 0, 0, 4}}, sets)
	require.Len(t, report.Ports, 2)
	assert.Equal(t, "no answer", report.Ports[0].Error)
	assert.False(t, report.Ports[0].Reset, "it could not be read")
	assert.True(t, report.Ports[1].Reset)
	require.EqualError(t, report.Err(), "1 of the ports failed; the first is port 1 at LID 1: no answer")
}

func TestSwitchStandsForAllItsPorts(t *testing.T) {
	model := fabrictest.NewModel(fabrictest.FatTree(4))
	report, err := connect(t, model).SelectPorts(t.Context(), fabric.Selector{Route: mad.Route{1}}, nil)
	require.NoError(t, err)
	require.Len(t, report.Ports, 4)
	assert.Equal(t, model.Node("leaf0").LID, report.Ports[3].LID)
}

func TestPrometheusText(t *testing.T) {
	var out strings.Builder
	require.NoError(t, fabric.WritePrometheus(&out, &fabric.CounterReport{Ports: []*fabric.PortCounters{
		{GUID: 1, Port: 2, Description: "a\"b", Counters: map[string]uint64{"rcv_data": math.MaxUint64}},
		{GUID: 3, Port: 1, Description: "x", Name: "named", Error: "no answer"},
	}}))
	assert.Equal(t, `# HELP verbena_port_rcv_data_bytes_total Data received.
# TYPE verbena_port_rcv_data_bytes_total counter
verbena_port_rcv_data_bytes_total{guid="0x0000000000000001",port="2",node="a\"b"} 73786976294838206460
# HELP verbena_port_saturated_counters Counters that have stopped at their largest value.
# TYPE verbena_port_saturated_counters gauge
verbena_port_saturated_counters{guid="0x0000000000000001",port="2",node="a\"b"} 0
# HELP verbena_port_answered Whether the port's performance agent did all that was asked.
# TYPE verbena_port_answered gauge
verbena_port_answered{guid="0x0000000000000001",port="2",node="a\"b"} 1
verbena_port_answered{guid="0x0000000000000003",port="1",node="named"} 0
# HELP verbena_fabric_unreachable Queries of the sweep that failed.
# TYPE verbena_fabric_unreachable gauge
verbena_fabric_unreachable 0
`, out.String())
}
