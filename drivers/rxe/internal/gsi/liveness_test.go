package gsi

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/cm/driver"
)

func TestAFailedQPEndsItsConnectionOnce(t *testing.T) {
	for name, peerLives := range map[string]bool{"the peer lives": true, "the peer is silent": false} {
		t.Run(name, func(t *testing.T) {
			n := newNetwork(t, 1, 1)
			active, passive := n.connect(n.params())
			n.drop = func(*Message) bool { return !peerLives }
			n.client.Break(n.now, active)
			n.client.Break(n.now, active)
			n.expect(active, driver.EventDisconnected)
			if peerLives {
				n.expect(passive, driver.EventDisconnected)
			}
			n.run(time.Minute)
			n.expect(active, noEvent)
			n.requireEmpty([]*ID{active}, []*ID{passive})
		})
	}
}

func TestAQPCanFailBeforeItsConnectionIsConfirmed(t *testing.T) {
	n := newNetwork(t, 1, 1)
	active, passive := n.request(n.params())
	require.NoError(t, n.server.Accept(n.now, passive, n.params()))
	n.expect(active, driver.EventReply)
	n.server.Break(n.now, passive)
	n.expect(passive, driver.EventDisconnected)
	n.expect(active, driver.EventDisconnected)
	n.requireEmpty([]*ID{active}, []*ID{passive})
}

// lastSent takes the one packet that a machine has to send.
func lastSent(t *testing.T, m *Machine) Packet {
	out := m.Outbox()
	require.Len(t, out, 1)
	return out[0]
}

func TestAClosedPortEndsWhatWaitsForIt(t *testing.T) {
	t.Run("a request", func(t *testing.T) {
		n := newNetwork(t, 1, 1)
		active := n.dial(service, driver.ProtocolTCP, n.params())
		n.client.Refused(n.now, lastSent(t, n.client))
		assert.Equal(t, driver.ReasonNoListener, n.expect(active, driver.EventRejected).Reason)
		n.requireEmpty([]*ID{active}, nil)
	})
	t.Run("a reply", func(t *testing.T) {
		n := newNetwork(t, 1, 1)
		_, passive := n.request(n.params())
		require.NoError(t, n.server.Accept(n.now, passive, n.params()))
		n.server.Refused(n.now, lastSent(t, n.server))
		n.expect(passive, driver.EventUnreachable)
	})
	t.Run("a disconnect", func(t *testing.T) {
		n := newNetwork(t, 1, 1)
		active, _ := n.connect(n.params())
		require.NoError(t, n.client.Disconnect(n.now, active))
		n.client.Refused(n.now, lastSent(t, n.client))
		n.expect(active, driver.EventDisconnected)
	})
}

func TestARefusalMustFitWhatWaits(t *testing.T) {
	n := newNetwork(t, 1, 1)
	active := n.dial(service, driver.ProtocolTCP, n.params())
	req := lastSent(t, n.client)
	forged, err := Decode(req.MAD)
	require.NoError(t, err)
	forged.TID++
	n.client.Refused(n.now, Packet{Peer: req.Peer, MAD: forged.Encode()})
	n.client.Refused(n.now, Packet{Peer: netip.MustParseAddrPort("192.0.2.3:4791"), MAD: req.MAD})
	n.client.Refused(n.now, Packet{Peer: req.Peer, MAD: req.MAD[:100]})
	n.expect(active, noEvent)

	n.run(time.Second)
	passive := n.expect(n.listener, driver.EventRequest).Request.Handle.(*ID)
	require.NoError(t, n.server.Accept(n.now, passive, n.params()))
	n.expect(active, driver.EventReply)
	require.NoError(t, n.client.Establish(active))
	n.client.Refused(n.now, req)
	n.expect(active, noEvent) // it came too late
}

func TestASuccessorMayDrawAnOldCommunicationID(t *testing.T) {
	n := newNetwork(t, 1, 1)
	active, passive := n.connect(n.params())
	n.client.Close(n.now, active)
	n.expect(passive, driver.EventDisconnected)

	req := *n.sent[0]
	req.TID++
	for range 2 {
		n.server.Receive(n.now, Packet{Peer: n.client.port.Addr, MAD: req.Encode()})
	}
	assert.Len(t, n.listener.events, 1, "it is new, and its own duplicate is not")
	n.requireEmpty(nil, []*ID{passive})
}

func TestASuccessorMayDrawAnOldQPNumber(t *testing.T) {
	n := newNetwork(t, 1, 1)
	p := n.params()
	for range 2 {
		n.client = NewAgent(n.client.port, Device{}).machine
		n.connect(p)
	}
}
