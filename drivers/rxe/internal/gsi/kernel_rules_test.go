package gsi

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/cm/driver"
	verbs "github.com/verbena/verbena/verbs/driver"
)

// These tests hold the Machine to what the connection manager of Linux 6.12 sends and heeds.

// changedRequest dials, and delivers the request to the server as change leaves it.
func (n *network) changedRequest(t *testing.T, change func(mad []byte)) (active *ID, req Packet) {
	active = n.dial(service, driver.ProtocolTCP, n.params())
	req = Packet{Peer: n.client.port.Addr, MAD: lastSent(t, n.client).MAD}
	change(req.MAD)
	n.server.Receive(n.now, req)
	return active, req
}

func decodeSent(t *testing.T, m *Machine) *Message {
	t.Helper()
	msg, err := Decode(lastSent(t, m).MAD)
	require.NoError(t, err)
	return msg
}

// A dialer on Linux that has had no reply drops a REJ that is about anything but its REQ,
// and one for a timeout. After an MRA it would go on asking for a quarter of an hour.
func TestADialerWithNoReplyIsToldOfEveryEnd(t *testing.T) {
	accept := func(n *network, id *ID) { require.NoError(n.t, n.server.Accept(n.now, id, n.params())) }
	for name, c := range map[string]struct {
		end  func(n *network, id *ID)
		want driver.Reason
	}{
		"nobody answers": {func(n *network, _ *ID) { n.run(70 * time.Second) }, driver.ReasonNoResources},
		"every reply is lost": {func(n *network, id *ID) {
			accept(n, id)
			n.run(50 * time.Second)
		}, driver.ReasonStale},
		"it is accepted and closed": {func(n *network, id *ID) {
			accept(n, id)
			n.server.Close(n.now, id)
		}, driver.ReasonConsumer},
		"its QP fails": {func(n *network, id *ID) {
			accept(n, id)
			n.server.Break(n.now, id)
			n.run(50 * time.Second)
		}, driver.ReasonStale},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNetwork(t, 1, 1)
			n.loss = 1
			active, req := n.changedRequest(t, func([]byte) {})
			c.end(n, n.expect(n.listener, driver.EventRequest).Request.Handle.(*ID))
			n.server.Outbox()

			n.server.Receive(n.now, req)
			rej := decodeSent(t, n.server)
			assert.Equal(t, REJ, rej.Kind)
			assert.EqualValues(t, aboutREQ, rej.About)
			assert.Equal(t, c.want, rej.Reason)
			assert.Equal(t, active.localID, rej.RemoteID)
			n.expect(n.listener, noEvent)
		})
	}
}

func TestARejectedDuplicateDoesNotEndWhatHasAReply(t *testing.T) {
	n := newNetwork(t, 1, 1)
	active, passive := n.request(n.params())
	require.NoError(t, n.server.Accept(n.now, passive, n.params()))
	n.expect(active, driver.EventReply)
	for _, sender := range []uint32{0, passive.localID} {
		rej := Message{Kind: REJ, LocalID: sender, RemoteID: active.localID, About: aboutREQ, Reason: driver.ReasonNoListener}
		n.client.Receive(n.now, Packet{Peer: n.server.port.Addr, MAD: rej.Encode()})
	}
	require.NoError(t, n.client.Establish(active))

	anonymous := Message{Kind: REJ, RemoteID: active.localID, About: aboutOther, Reason: driver.ReasonConsumer}
	n.client.Receive(n.now, Packet{Peer: n.server.port.Addr, MAD: anonymous.Encode()})
	n.expect(active, noEvent)
}

func TestAStaleConnectionIsFoundAtAClosedPortAndToldAgain(t *testing.T) {
	n := newNetwork(t, 1, 1)
	p := n.params()
	oldActive, oldPassive := n.connect(p)
	n.server.Close(n.now, n.listener)
	n.drop = first(DREQ)

	again := n.dial(service, driver.ProtocolTCP, p)
	assert.Equal(t, driver.ReasonStale, n.expect(again, driver.EventRejected).Reason)
	n.expect(oldPassive, driver.EventDisconnected)
	n.run(time.Second)
	n.expect(oldActive, driver.EventDisconnected)
	n.expect(oldPassive, noEvent)
	n.requireEmpty([]*ID{oldActive, again}, []*ID{oldPassive})
}

func TestAReplyWaitsAsLongAsTheRequestAsked(t *testing.T) {
	n := newNetwork(t, 1, 1)
	n.loss = 1
	n.changedRequest(t, func(mad []byte) { mad[madHeaderLen+47] = 25 << 3 }) // 137 s
	passive := n.expect(n.listener, driver.EventRequest).Request.Handle.(*ID)
	require.NoError(t, n.server.Accept(n.now, passive, n.params()))
	n.run(135 * time.Second)
	n.expect(passive, noEvent)
	n.run(10 * time.Second)
	n.expect(passive, driver.EventUnreachable)
}

func TestTheACKTimeoutCoversThePeersDelay(t *testing.T) {
	for _, c := range []struct {
		chosen               *uint8
		retries, delay, want uint8
	}{
		{retries: 3, delay: 15, want: 17},
		{retries: 3, delay: 16, want: 18}, // a ConnectX
		{retries: 7, delay: 16, want: 20},
		{retries: 7, delay: 21, want: 22},
		{retries: 7, delay: 31, want: 31},
		{chosen: new(uint8(12)), retries: 7, delay: 21, want: 12},
	} {
		n := newNetwork(t, 1, 1)
		active := n.dialWith(driver.RouteConfig{Timeout: c.chosen}, driver.Params{QPN: 2, Retries: c.retries})
		rep := Message{Kind: REP, LocalID: 1, RemoteID: active.localID, QPN: 2, Timeout: c.delay}
		n.client.Receive(n.now, Packet{Peer: n.server.port.Addr, MAD: rep.Encode()})
		assert.Equal(t, c.want, n.expect(active, driver.EventReply).Attr.Timeout, "%+v", c)
	}
}

func TestAnAlternatePathIsDeclined(t *testing.T) {
	for lid, want := range map[byte]byte{0: 0, 7: 1} {
		n := newNetwork(t, 1, 1)
		n.changedRequest(t, func(mad []byte) { mad[madHeaderLen+97] = lid })
		passive := n.expect(n.listener, driver.EventRequest).Request.Handle.(*ID)
		require.NoError(t, n.server.Accept(n.now, passive, n.params()))
		assert.Equal(t, want, lastSent(t, n.server).MAD[madHeaderLen+26]>>1&3)
	}
}

func TestALimitedMemberOfThePartitionIsHeard(t *testing.T) {
	n := newNetwork(t, 1, 1)
	n.changedRequest(t, func(mad []byte) { mad[madHeaderLen+48] = 0x7f })
	n.expect(n.listener, driver.EventRequest)
}

func TestAWrongGIDIsRefusedWithTheRightOne(t *testing.T) {
	n := newNetwork(t, 1, 1)
	n.changedRequest(t, func(mad []byte) { mad[madHeaderLen+87] = 9 })
	rej, own := decodeSent(t, n.server), verbs.GIDFromAddr(service.Addr())
	assert.Equal(t, own[:], rej.Info[:rej.InfoLen])
}

func TestAQueryOfTheClassIsRefused(t *testing.T) {
	n := newNetwork(t, 1, 1)
	query := [madLen]byte{1, Class, 2, 0x01, 15: 9, 17: 1}
	n.server.Receive(n.now, Packet{Peer: n.client.port.Addr, MAD: query[:]})
	refusal := lastSent(t, n.server)
	assert.Equal(t, [madLen]byte{1, Class, 2, 0x81, 0, 0x0c, 15: 9, 17: 1}, [madLen]byte(refusal.MAD))

	n.server.Receive(n.now, refusal)
	assert.Empty(t, n.server.Outbox(), "an answer gets none")
}
