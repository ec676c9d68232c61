package mad_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/mad"
	"github.com/verbena/verbena/mad/driver"
)

func TestAttachByGUID(t *testing.T) {
	f := newFakePort(t)
	f.ports = []mad.PortAttr{
		{Number: 1, GUID: 0xa1, State: mad.PortDown}, {Number: 2, GUID: 0xa2, State: mad.PortInit},
		{Number: 3, GUID: 0xa3, State: mad.PortActive, LID: 3}, {Number: 4, GUID: 0xa4, State: mad.PortActive},
	}
	ports, err := mad.QueryPorts(f)
	require.NoError(t, err)
	assert.Equal(t, f.ports, ports)
	assert.Equal(t, mad.GUID(0xa3), f.open(mad.Options{}).GUID(), "the first that is active")

	port, err := mad.Open(f, 0xa1, mad.Options{})
	require.NoError(t, err)
	attr, err := port.Query()
	require.NoError(t, err)
	assert.Equal(t, ports[0], attr)
	require.NoError(t, port.Close())

	f.ports = f.ports[:2]
	assert.Equal(t, mad.GUID(0xa2), f.open(mad.Options{}).GUID(), "else the first whose link is up")
	_, err = mad.Open(f, 0xff, mad.Options{})
	require.ErrorIs(t, err, mad.ErrNoPort)
	require.ErrorContains(t, err, "the device has 0x00000000000000a1, 0x00000000000000a2")
	_, err = mad.Open(iface.NewSet(nil), 0, mad.Options{})
	require.ErrorIs(t, err, iface.ErrNoInterface)
}

func TestPortKeepsTheDevice(t *testing.T) {
	f := newFakePort(t)
	for _, bad := range []mad.Options{{Timeout: -1}, {Timeout: 2 * time.Hour}, {Attempts: -1}, {Window: 5000}, {Dispatchers: -1}} {
		_, err := mad.Open(f, 0, bad)
		require.ErrorIs(t, err, mad.ErrInvalid)
	}
	_, err := mad.Open(f, 0xff, mad.Options{})
	require.Error(t, err)

	port := f.open(mad.Options{})
	require.NoError(t, f.Close())
	agent, err := port.Bind(mad.ClassSubnet, 1)
	require.NoError(t, err)
	assert.False(t, f.destroyed.Load())
	require.NoError(t, port.Close())
	assert.True(t, f.destroyed.Load())

	require.ErrorIs(t, agent.Send(t.Context(), get(0)), mad.ErrClosed)
	_, err = port.Bind(mad.ClassSubnet, 1)
	require.ErrorIs(t, err, mad.ErrClosed)
	_, err = port.Query()
	require.ErrorIs(t, err, mad.ErrClosed)
}

func TestBindRefusals(t *testing.T) {
	port := newFakePort(t).open(mad.Options{})
	for message, bind := range map[string]func() (*mad.Agent, error){
		"reserved":      func() (*mad.Agent, error) { return port.Bind(0x50, 1) },
		"start at 1":    func() (*mad.Agent, error) { return port.Bind(mad.ClassSubnet, 0) },
		"use WithOUI":   func() (*mad.Agent, error) { return port.Bind(0x30, 1) },
		"have an OUI":   func() (*mad.Agent, error) { return port.Bind(0x09, 1, mad.WithOUI(1)) },
		"is a response": func() (*mad.Agent, error) { return port.Bind(0x09, 1, mad.WithMethods(mad.MethodGetResp)) },
	} {
		_, err := bind()
		require.ErrorIs(t, err, mad.ErrInvalid)
		require.ErrorContains(t, err, message)
	}
}

func TestDriverThatMiscounts(t *testing.T) {
	for message, fault := range map[string]func(*driver.Table){
		"claims to have sent 7 of 1": func(table *driver.Table) {
			table.Send = func(driver.Handle, []driver.Packet) (int, error) { return 7, nil }
		},
		"received 1000 packets": func(table *driver.Table) {
			table.Recv = func(context.Context, driver.Handle, []driver.Packet) (int, error) { return 1000, nil }
		},
	} {
		scenario(t, func(t *testing.T, f *fakePort) {
			port, err := mad.Open(iface.Filter(f, driver.Def.Wrap(fault)), 0, mad.Options{})
			require.NoError(t, err)
			agent, err := port.Bind(mad.ClassSubnet, 1)
			require.NoError(t, err)
			_, err = agent.Do(t.Context(), get(0))
			require.ErrorContains(t, err, message)
			require.NoError(t, port.Close())
		})
	}
}

// With the real clock, so that timers, answers and Close race each other.
func TestCloseAmidTraffic(t *testing.T) {
	for range 30 {
		f, busy := newFakePort(t), make(chan struct{})
		signal := sync.OnceFunc(func() { close(busy) })
		f.wire = func(p *driver.Packet) error {
			if modifier(*p) == 40 {
				signal()
			}
			if p.TID()%3 != 0 {
				f.answer(*p, 0)
			}
			return nil
		}
		port := f.open(mad.Options{Timeout: 50 * time.Microsecond})
		agent, err := port.Bind(mad.ClassSubnet, 1)
		require.NoError(t, err)
		var all sync.WaitGroup
		for range 4 {
			all.Go(func() {
				results, _ := agent.Batch(t.Context(), gets(200))
				for i, r := range results {
					assert.True(t, r.Answer == nil && r.Err != nil || r.Err == nil && r.Answer.Modifier == uint32(i))
				}
			})
		}
		<-busy
		all.Go(func() { assert.NoError(t, agent.Close()) })
		require.NoError(t, port.Close())
		all.Wait()
	}
}

func TestPlanesAreToldApartByNumber(t *testing.T) {
	f := newFakePort(t)
	f.ports = []mad.PortAttr{
		{Number: 1, GUID: 0xa1, State: mad.PortDown}, {Number: 2, GUID: 0xa1, State: mad.PortActive}, {Number: 3, GUID: 0xa1, State: mad.PortActive},
	}
	for number, want := range map[uint8]uint8{0: 2, 1: 1, 3: 3} {
		port, err := mad.Open(f, 0xa1, mad.Options{PortNumber: number})
		require.NoError(t, err)
		attr, err := port.Query()
		require.NoError(t, err)
		assert.Equal(t, want, attr.Number)
		require.NoError(t, port.Close())
	}
	_, err := mad.Open(f, 0, mad.Options{PortNumber: 4})
	require.ErrorIs(t, err, mad.ErrNoPort)
}

func TestAddressesHaveAGRHOnlyWhereItIsRequired(t *testing.T) {
	port := mad.PortAttr{LID: 7, GID: mad.GID{0xfe, 0xc0, 7: 5, 15: 0xa1}, SMLID: 1, SMServiceLevel: 2, SMPKeyIndex: 3}
	sm := mad.Address{LID: 1, ServiceLevel: 2, PKeyIndex: 3}
	assert.Equal(t, sm, mad.ToSM(port).Address)
	assert.Equal(t, mad.ToLID(7), mad.ToPort(port))

	port.GRHRequired = true
	sm.GID, sm.HopLimit = mad.GID{0xfe, 0xc0, 7: 5, 8: 2, 15: 2}, 1
	assert.Equal(t, sm, mad.ToSM(port).Address)
	assert.Equal(t, mad.Address{LID: 7, GID: port.GID}, mad.ToPort(port).Address)
}
