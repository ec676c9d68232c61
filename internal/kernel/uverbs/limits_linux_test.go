package uverbs

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs/driver"
	xrc "github.com/verbena/verbena/xrc/driver"
)

var small = Limits{
	Attr: driver.DeviceAttr{
		Ports: 2, Features: driver.FeatureRC, MaxMRSize: 1 << 30, MaxCQDepth: 64, CompletionVectors: 2,
		MaxQPDepth: 32, MaxSGE: 4, MaxSRQ: 1, MaxSRQDepth: 16, MaxSRQSGE: 2, MaxInitiatorDepth: 8,
	},
	Ports: []driver.PortAttr{
		{LinkLayer: driver.LinkEthernet, GIDTableLen: 1024, PKeyTableLen: 1, LID: 7},
		{LinkLayer: driver.LinkInfiniBand, GIDTableLen: 8, PKeyTableLen: 4},
	},
}

func TestRefusalsNameTheField(t *testing.T) {
	gid := driver.GID{0: 0xfe, 1: 0x80, 15: 1}
	qp := func(config driver.QPConfig) error { _, err := small.CheckQP(&config, false); return err }
	for _, c := range []struct {
		err, is error
		want    string
	}{
		{small.CheckPort(0), driver.ErrInvalid, "Port is 0"},
		{small.CheckPKey(2, 4), driver.ErrInvalid, "PKeyIndex is 4, and the most is 3"},
		{small.CheckPath(&driver.AHAttr{Port: 1, LID: 7}), driver.ErrInvalid, "no GID"},
		{small.CheckPath(&driver.AHAttr{Port: 1, GID: gid, GIDIndex: 256}), driver.ErrInvalid, "GIDIndex is 256"},
		{small.CheckPath(&driver.AHAttr{Port: 1, GID: gid, UDPPort: 5000}), errors.ErrUnsupported, "UDPPort is 5000"},
		{small.CheckMR(&driver.MRConfig{Length: 1<<30 + 1}), driver.ErrLimit, "Length"},
		{small.CheckMR(&driver.MRConfig{Length: 2, IOVA: 1<<64 - 1}), driver.ErrInvalid, "IOVA"},
		{small.CheckMR(&driver.MRConfig{Length: 1, Kind: driver.MemoryDMABuf}), errors.ErrUnsupported, "DMABuf"},
		{small.CheckCQ(driver.CQConfig{Depth: 1<<32 + 1}), driver.ErrLimit, "the most is 64"},
		{small.CheckCQ(driver.CQConfig{Depth: 1, Vector: 2}), driver.ErrInvalid, "Vector"},
		{small.CheckSRQ(driver.SRQConfig{Depth: 1, MaxSGE: 3}), driver.ErrLimit, "MaxSGE"},
		{small.CheckModifySRQ(8, driver.SRQAttr{Limit: 9}, driver.SRQAttrLimit), driver.ErrInvalid, "Limit is 9"},
		{small.CheckModifySRQ(8, driver.SRQAttr{Depth: 9}, driver.SRQAttrDepth), errors.ErrUnsupported, "resize"},
		{qp(driver.QPConfig{Type: driver.UC}), errors.ErrUnsupported, "UC"},
		{qp(driver.QPConfig{Type: xrc.TypeSend}), errors.ErrUnsupported, "type"},
		{qp(driver.QPConfig{Type: driver.RC, Cap: driver.QPCap{RecvDepth: 33}}), driver.ErrLimit, "RecvDepth is 33"},
	} {
		require.ErrorIs(t, c.err, c.is, c.want)
		require.ErrorContains(t, c.err, c.want)
	}
	require.NoError(t, small.CheckPath(&driver.AHAttr{Port: 2, LID: 7}))
	require.NoError(t, qp(driver.QPConfig{Type: driver.RC, SRQ: new(int), Cap: driver.QPCap{RecvDepth: 33}}))
}

func TestModifyAsksTheDeviceOnlyBeforeRefusing(t *testing.T) {
	transport, err := driver.RC.Transport()
	require.NoError(t, err)
	queries, actual := 0, driver.StateRTS
	query := func() (driver.QPAttr, error) { queries++; return driver.QPAttr{State: actual, Port: 1}, nil }
	tracker := &Tracker{Transport: transport} // as for a QP that another process has connected
	move := func(to driver.QPState) error {
		return small.CheckModify(tracker, &driver.QPAttr{State: to}, driver.AttrState, query)
	}

	require.NoError(t, move(driver.StateSQD))
	require.NoError(t, move(driver.StateError))
	require.Equal(t, 1, queries)
	actual = driver.StateError
	require.ErrorContains(t, move(driver.StateRTR), "from ERR to RTR")
}

func TestAnIWARPQPReportsOnlyWhatItHas(t *testing.T) {
	tracker := Tracker{Transport: driver.Transport{IWARP: true}, Port: 1}
	for kernel, want := range map[driver.QPState]driver.QPState{
		driver.StateInit: driver.StateReset, driver.StateRTS: driver.StateRTS, driver.StateSQD: driver.StateError,
	} {
		got := tracker.Complete(driver.QPAttr{State: kernel, MTU: driver.MTU1024, Port: 77, PKeyIndex: 12328, Draining: true})
		require.Equal(t, driver.QPAttr{State: want, CurrentState: want, MTU: driver.MTU1024, Port: 1}, got)
	}
}
