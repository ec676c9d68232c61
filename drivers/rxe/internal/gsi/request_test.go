package gsi

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/cm/driver"
)

func (n *network) dialWith(config driver.RouteConfig, p driver.Params) *ID {
	config.Remote = service
	config.Protocol = driver.ProtocolTCP
	id, err := n.client.Route(config)
	require.NoError(n.t, err)
	require.NoError(n.t, n.client.Connect(id, p))
	n.client.SendRequest(n.now, id, n.server.port.Addr)
	return id
}

func TestTimeoutsThatAreToldAndUsed(t *testing.T) {
	for name, c := range map[string]struct {
		chosen              *uint8
		retries, told, used uint8
	}{
		"the defaults":              {retries: 7, told: 17, used: 20},
		"fewer retries":             {retries: 3, told: 17, used: 17},
		"a short timeout":           {chosen: new(uint8(14)), retries: 7, told: 14, used: 14},
		"the default, but chosen":   {chosen: new(uint8(17)), retries: 7, told: 17, used: 17},
		"a timeout that never ends": {chosen: new(uint8(0)), retries: 7, told: 31, used: 0},
		"the longest timeout":       {chosen: new(uint8(31)), retries: 7, told: 31, used: 31},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNetwork(t, 1, 1)
			active := n.dialWith(driver.RouteConfig{Timeout: c.chosen}, driver.Params{QPN: 2, Retries: c.retries})
			request := n.expect(n.listener, driver.EventRequest)
			require.NoError(t, n.server.Accept(n.now, request.Request.Handle.(*ID), n.params()))
			assert.Equal(t, c.told, n.sent[0].Timeout)
			assert.Equal(t, c.used, request.Attr.Timeout)
			assert.Equal(t, c.used, n.expect(active, driver.EventReply).Attr.Timeout)
		})
	}
}

func TestTimeoutsThatAnAdapterTells(t *testing.T) {
	for told, used := range map[uint8]uint8{0: 0, 16: 16, 17: 20, 19: 20, 22: 22} {
		assert.Equal(t, used, ownTimeout(&Message{Timeout: told, Retries: 7}), told)
	}
}

func TestARequestLimitsNoRate(t *testing.T) {
	n := newNetwork(t, 1, 1)
	n.dial(service, driver.ProtocolTCP, n.params())
	assert.Zero(t, lastSent(t, n.client).MAD[madHeaderLen+91]&0x3f)
}

func TestEveryMessageOfAConnectionHasItsTrafficClass(t *testing.T) {
	const class = 0x68
	n := newNetwork(t, 1, 1)
	// The network may change the class on the way, so it is not passed on.
	pass := func(from, to *Machine) {
		t.Helper()
		p := lastSent(t, from)
		assert.EqualValues(t, class, p.TrafficClass)
		to.Receive(n.now, Packet{Peer: from.port.Addr, MAD: p.MAD})
	}
	active := n.dialWith(driver.RouteConfig{TrafficClass: new(uint8(class))}, n.params())
	pass(n.client, n.server)
	request := n.expect(n.listener, driver.EventRequest)
	assert.EqualValues(t, class, request.Attr.Path.TrafficClass)
	require.NoError(t, n.server.Accept(n.now, request.Request.Handle.(*ID), n.params()))
	pass(n.server, n.client)
	assert.EqualValues(t, class, n.expect(active, driver.EventReply).Attr.Path.TrafficClass)
	require.NoError(t, n.client.Establish(active))
	pass(n.client, n.server)
	require.NoError(t, n.client.Disconnect(n.now, active))
	pass(n.client, n.server)
	pass(n.server, n.client)

	n.server.Close(n.now, n.listener)
	n.dialWith(driver.RouteConfig{TrafficClass: new(uint8(class))}, n.params())
	pass(n.client, n.server)
	pass(n.server, n.client)
}

func TestAnAnswerForNoConnectionHasTheClassOfItsQuestion(t *testing.T) {
	const class, congested = 0x68, 3
	n := newNetwork(t, 1, 1)
	for _, kind := range []Kind{REP, DREQ} {
		question := Message{Kind: kind, LocalID: 1, RemoteID: 2}
		n.server.Receive(n.now, Packet{Peer: n.client.port.Addr, TrafficClass: class | congested, MAD: question.Encode()})
		assert.EqualValues(t, class, lastSent(t, n.server).TrafficClass, kind)
	}
}
