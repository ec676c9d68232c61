package rxe_test

import (
	"errors"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/conformance"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/faults"
	"github.com/verbena/verbena/mad"
	"github.com/verbena/verbena/registry"
)

func openMADPort(t *testing.T, name string) (*mad.Port, mad.Target) {
	t.Helper()
	dev, err := registry.Open(t.Context(), name)
	require.NoError(t, err)
	defer dev.Close()
	port, err := mad.Open(dev, 0, mad.Options{Timeout: time.Minute})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, port.Close()) })
	attr, err := port.Query()
	require.NoError(t, err)
	return port, mad.ToPort(attr)
}

func TestMADConformance(t *testing.T) {
	harness := conformance.Named("rxe:")
	harness.Remove = func(dev *registry.Device) error {
		ref, err := iface.Query(dev, faults.Def, iface.V(1, 0))
		if err == nil {
			ref.Table.Remove()
			ref.Release()
		}
		return err
	}
	report, err := conformance.Run(t.Context(), harness, conformance.Options{Match: regexp.MustCompile("^mad/"), TimeoutScale: 5})
	require.NoError(t, err)
	require.NotEmpty(t, report.Cases)
	for _, c := range report.Cases {
		assert.Equal(t, conformance.Passed, c.Status, "%s: %s", c.ID, c.Message)
	}
}

func TestMADPerformanceAgent(t *testing.T) {
	// A port other than 4791 must survive the way there and back.
	local, _ := openMADPort(t, "rxe:port=0")
	_, remote := openMADPort(t, "rxe:port=0")
	perf, err := local.Bind(mad.ClassPerformance, 1)
	require.NoError(t, err)

	var class mad.ClassPortInfo
	require.NoError(t, perf.Get(t.Context(), remote, 0, &class))
	assert.EqualValues(t, mad.PerfCapAllPorts|mad.PerfCapExtendedNoIETF|mad.PerfCapQP1Dropped, class.CapabilityMask)
	assert.EqualValues(t, mad.PerfCap2ExtendedErrors, class.CapabilityMask2)

	// Each query is one packet of 64 words, and is counted before it is answered.
	basic := mad.PortCounters{PortSelect: 1}
	require.NoError(t, perf.Get(t.Context(), remote, 0, &basic))
	assert.Equal(t, mad.PortCounters{PortSelect: 1, RcvPackets: 2, RcvData: 128, XmitPackets: 1, XmitData: 64}, basic)

	basic = mad.PortCounters{PortSelect: 1, CounterSelect: 1 << 15}
	require.NoError(t, perf.Set(t.Context(), remote, 0, &basic))
	assert.Equal(t, mad.PortCounters{PortSelect: 1, CounterSelect: 1 << 15, RcvData: 192, XmitPackets: 2, XmitData: 128}, basic)

	extended := mad.PortCountersExtended{PortSelect: mad.AllPorts, CounterSelect: 1 << 0}
	require.NoError(t, perf.Set(t.Context(), remote, 0, &extended))
	assert.Equal(t, mad.PortCountersExtended{PortSelect: mad.AllPorts, CounterSelect: 1, RcvPackets: 4, RcvData: 256, XmitPackets: 3}, extended)

	require.ErrorIs(t, perf.Get(t.Context(), remote, 0, &mad.PortCounters{PortSelect: 2}), mad.StatusInvalidValue)
	require.ErrorIs(t, perf.Set(t.Context(), remote, 0, &class), mad.StatusUnsupportedAttribute)
	require.ErrorContains(t, perf.Get(t.Context(), mad.ToLID(1), 0, &class), "needs a GID")
}

func TestMADClassesThatTheDeviceKeeps(t *testing.T) {
	port, _ := openMADPort(t, "rxe:")
	for _, class := range []mad.Class{mad.ClassSubnetDirected, mad.ClassCommunication} {
		_, err := port.Bind(class, 1)
		require.ErrorIs(t, err, errors.ErrUnsupported)
	}
	_, err := port.Bind(mad.ClassPerformance, 1, mad.WithMethods(mad.MethodGet))
	require.ErrorIs(t, err, mad.ErrBusy)
}
