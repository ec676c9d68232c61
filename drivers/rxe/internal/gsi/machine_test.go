package gsi

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/cm/driver"
	verbs "github.com/verbena/verbena/verbs/driver"
)

const noEvent driver.EventType = 0

func TestAThousandConnectionsOnABadNetwork(t *testing.T) {
	const count = 1000
	for seed := range uint64(3) {
		n := newNetwork(t, seed, 64)
		n.loss, n.duplication, n.jitter = 0.2, 0.1, 30*time.Millisecond
		var active, passive []*ID
		for range count {
			active = append(active, n.dial(service, driver.ProtocolTCP, n.params()))
		}
		seen := map[driver.EventType]int{}
		programs := func() {
			for event, ok := n.listener.NextEvent(); ok; event, ok = n.listener.NextEvent() {
				passive = append(passive, event.Request.Handle.(*ID))
				require.NoError(t, n.server.Accept(n.now, passive[len(passive)-1], n.params()))
			}
			for _, ids := range [][]*ID{active, passive} {
				for _, id := range ids {
					if event, ok := id.NextEvent(); ok {
						if seen[event.Type]++; event.Type == driver.EventReply {
							require.NoError(t, n.client.Establish(id))
						}
					}
				}
			}
		}
		n.run(time.Minute, programs)
		require.Equal(t, map[driver.EventType]int{driver.EventReply: count, driver.EventEstablished: count}, seen)
		require.Len(t, passive, count, "a duplicate made a second request")

		// A third from each side, and a third from both at once.
		for i := range count {
			if active[i].attr.RemoteQPN%3 != 0 {
				require.NoError(t, n.client.Disconnect(n.now, active[i]))
			}
			if passive[i].qpn%3 != 1 {
				require.NoError(t, n.server.Disconnect(n.now, passive[i]))
			}
		}
		clear(seen)
		n.run(time.Minute, programs)
		require.Equal(t, map[driver.EventType]int{driver.EventDisconnected: 2 * count}, seen)
		n.requireEmpty(active, passive)
	}
}

func TestAFloodIsBoundedByTheBacklog(t *testing.T) {
	n := newNetwork(t, 1, 8)
	var active []*ID
	for range 2000 {
		active = append(active, n.dial(service, driver.ProtocolTCP, n.params()))
	}
	n.run(time.Second)
	assert.Len(t, n.listener.events, 8)
	assert.Len(t, n.server.byLocal, 8)
	assert.Zero(t, n.count(REJ), "the others are to try again")

	// Taking one makes room for exactly one.
	taken := n.expect(n.listener, driver.EventRequest).Request.Handle.(*ID)
	n.run(3 * time.Second)
	assert.Len(t, n.server.byLocal, 9)
	n.requireEmpty(active, []*ID{taken})
}

func TestTimeWaitIsBounded(t *testing.T) {
	n := newNetwork(t, 1, 1)
	active, passive := n.request(n.params())
	req := *n.sent[0]
	n.server.Close(n.now, passive)
	for i := range uint32(maxTimeWait + 100) {
		req.LocalID = i + 1
		n.server.Receive(n.now, Packet{Peer: n.client.port.Addr, MAD: req.Encode()})
		rej := Message{Kind: REJ, LocalID: req.LocalID, About: aboutOther, Reason: driver.ReasonTimeout}
		n.server.Receive(n.now, Packet{Peer: n.client.port.Addr, MAD: rej.Encode()})
	}
	assert.Len(t, n.server.byLocal, maxTimeWait)
	n.requireEmpty([]*ID{active}, nil)
}

func TestEachLostMessageIsMadeUpFor(t *testing.T) {
	for _, kind := range []Kind{REQ, REP, RTU, DREQ, DREP} {
		t.Run(kind.String(), func(t *testing.T) {
			n := newNetwork(t, 1, 1)
			n.drop = first(kind)
			active := n.dial(service, driver.ProtocolTCP, n.params())
			n.run(time.Second)
			passive := n.expect(n.listener, driver.EventRequest).Request.Handle.(*ID)
			require.NoError(t, n.server.Accept(n.now, passive, n.params()))
			n.run(time.Second)
			n.expect(active, driver.EventReply)
			require.NoError(t, n.client.Establish(active))
			n.run(3 * time.Second)
			n.expect(passive, driver.EventEstablished)
			require.NoError(t, n.client.Disconnect(n.now, active))
			n.run(time.Second)
			n.expect(active, driver.EventDisconnected)
			n.expect(passive, driver.EventDisconnected)
			n.expect(n.listener, noEvent)
			n.requireEmpty([]*ID{active}, []*ID{passive})
		})
	}
}

func TestALostRejectionIsRepeatedEvenAfterAnMRA(t *testing.T) {
	n := newNetwork(t, 1, 1)
	n.drop = first(REJ)
	active, passive := n.request(n.params())
	n.run(time.Second)
	require.NotZero(t, n.count(MRA))
	require.NoError(t, n.server.Reject(n.now, passive, []byte("no")))
	n.run(3 * time.Second)
	event := n.expect(active, driver.EventRejected)
	assert.Equal(t, driver.ReasonConsumer, event.Reason)
	assert.Equal(t, "no\x00", string(event.Peer.PrivateData[:3]))
	n.expect(n.listener, noEvent)
}

func TestAnMRABuysTime(t *testing.T) {
	n := newNetwork(t, 1, 1)
	active, passive := n.request(n.params())
	n.run(time.Minute)
	n.expect(active, noEvent)
	require.NoError(t, n.server.Accept(n.now, passive, n.params()))
	n.run(time.Minute)
	n.expect(passive, noEvent)
	n.expect(active, driver.EventReply)
	require.NoError(t, n.client.Establish(active))
	n.expect(passive, driver.EventEstablished)
}

func TestAnUnansweredRequestExpires(t *testing.T) {
	n := newNetwork(t, 1, 1)
	active := n.dial(service, driver.ProtocolTCP, n.params())
	n.run(80 * time.Second)
	assert.Equal(t, driver.ReasonNoResources, n.expect(active, driver.EventRejected).Reason)
	n.expect(n.listener, noEvent)
	n.requireEmpty([]*ID{active}, nil)
}

func TestSilence(t *testing.T) {
	n := newNetwork(t, 1, 1)
	up, upPeer := n.connect(n.params())
	asked, accepted := n.request(n.params())
	n.loss, n.sent = 1, nil
	require.NoError(t, n.server.Accept(n.now, accepted, n.params()))
	require.NoError(t, n.client.Disconnect(n.now, up))
	n.run(35 * time.Second)
	n.expect(asked, noEvent)
	n.run(10 * time.Second)
	n.expect(asked, driver.EventUnreachable)
	n.expect(accepted, driver.EventUnreachable)
	n.expect(up, driver.EventDisconnected)
	assert.Equal(t, 1+maxRetries, n.count(DREQ))
	n.requireEmpty([]*ID{up, asked}, []*ID{upPeer, accepted})
}

func TestDisconnectOvertakesALostRTU(t *testing.T) {
	n := newNetwork(t, 1, 1)
	n.drop = first(RTU)
	active, passive := n.request(n.params())
	require.NoError(t, n.server.Accept(n.now, passive, n.params()))
	n.expect(active, driver.EventReply)
	require.NoError(t, n.client.Establish(active))
	n.client.Close(n.now, active)
	n.expect(passive, driver.EventDisconnected)
}

func TestAnAbandonedRequestLeavesTheBacklog(t *testing.T) {
	n := newNetwork(t, 1, 1)
	active := n.dial(service, driver.ProtocolTCP, n.params())
	n.run(0)
	require.Len(t, n.listener.events, 1)
	n.client.Close(n.now, active)
	n.expect(n.listener, noEvent)
}

func TestAStaleConnectionIsEnded(t *testing.T) {
	n := newNetwork(t, 1, 1)
	p := n.params()
	_, old := n.connect(p)
	n.client = NewMachine(n.client.port, n.random.Uint64) // it restarts, and gets the same QP

	again := n.dial(service, driver.ProtocolTCP, p)
	assert.Equal(t, driver.ReasonStale, n.expect(again, driver.EventRejected).Reason)
	n.expect(old, driver.EventDisconnected)
	n.connect(p)
}

func TestALateDuplicateMakesNoRequest(t *testing.T) {
	n := newNetwork(t, 1, 1)
	active, passive := n.connect(n.params())
	n.client.Close(n.now, active)
	n.expect(passive, driver.EventDisconnected)
	n.server.Close(n.now, passive)
	n.run(time.Minute)
	n.server.Receive(n.now, Packet{Peer: n.client.port.Addr, MAD: n.sent[0].Encode()})
	n.expect(n.listener, noEvent)
}

func TestTheMTUFallsToWhatThePeerCarries(t *testing.T) {
	n := newNetwork(t, 1, 1)
	n.server.port.MTU = carries(verbs.MTU1024)
	active, passive := n.connect(n.params())
	assert.Equal(t, verbs.MTU1024, active.attr.MTU)
	assert.Equal(t, verbs.MTU1024, passive.attr.MTU)
	n.requireEmpty([]*ID{active}, []*ID{passive})
}

func TestAnotherHostCannotEndAConnection(t *testing.T) {
	n := newNetwork(t, 1, 1)
	active, passive := n.connect(n.params())
	dreq := Message{Kind: DREQ, LocalID: active.localID, RemoteID: passive.localID, QPN: passive.qpn}
	rej := Message{Kind: REJ, LocalID: active.localID, RemoteID: passive.localID, About: aboutOther}
	for _, msg := range []Message{dreq, rej} {
		n.server.Receive(n.now, Packet{Peer: netip.MustParseAddrPort("192.0.2.9:4791"), MAD: msg.Encode()})
	}
	dreq.QPN++
	n.server.Receive(n.now, Packet{Peer: n.client.port.Addr, MAD: dreq.Encode()})
	assert.Equal(t, established, passive.state)
}

func TestMalformedRequests(t *testing.T) {
	const body, private = madHeaderLen, madHeaderLen + 140
	const dropped = driver.Reason(0)
	set := func(at int, bytes ...byte) func([]byte) []byte {
		return func(mad []byte) []byte { copy(mad[at:], bytes); return mad }
	}
	for name, c := range map[string]struct {
		spoil func([]byte) []byte
		want  driver.Reason
	}{
		"short":             {func(mad []byte) []byte { return mad[:255] }, dropped},
		"base version":      {set(0, 2), dropped},
		"method":            {set(3, 1), dropped},
		"attribute":         {set(17, 0x40), dropped},
		"class version":     {set(2, 1), driver.ReasonClassVersion},
		"closed port":       {set(body+15, 0), driver.ReasonNoListener},
		"no IP service":     {set(body+8, 0x10), driver.ReasonNoListener},
		"QP 1":              {set(body+32, 0, 0, 1), driver.ReasonUnsupported},
		"UC":                {set(body+43, 2), driver.ReasonInvalidTransport},
		"MTU 0":             {set(body+50, 0), driver.ReasonInvalidMTU},
		"MTU 15":            {set(body+50, 0xf0), driver.ReasonInvalidMTU},
		"third host's GID":  {set(body+71, 9), driver.ReasonInvalidGID},
		"not our GID":       {set(body+87, 9), driver.ReasonInvalidGID},
		"other partition":   {set(body+48, 0x80, 1), driver.ReasonInvalidGID},
		"loopback source":   {set(private+16, 127, 0, 0, 1), driver.ReasonUnsupported},
		"multicast source":  {set(private+16, 224, 0, 0, 1), driver.ReasonUnsupported},
		"no source":         {set(private+16, 0, 0, 0, 0), driver.ReasonUnsupported},
		"header version":    {set(private, 0x10), driver.ReasonUnsupported},
		"IP version":        {set(private+1, 0x50), driver.ReasonUnsupported},
		"other destination": {set(private+35, 9), driver.ReasonNoListener},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNetwork(t, 1, 1)
			n.dial(service, driver.ProtocolTCP, n.params())
			n.server.Receive(n.now, Packet{Peer: n.client.port.Addr, MAD: c.spoil(n.client.Outbox()[0].MAD)})
			assert.Empty(t, n.server.byLocal)
			n.expect(n.listener, noEvent)
			if c.want == dropped {
				assert.Empty(t, n.sent)
				return
			}
			require.Len(t, n.sent, 1)
			assert.Equal(t, c.want, n.sent[0].Reason)
		})
	}
}

func TestLookup(t *testing.T) {
	n := newNetwork(t, 1, 1)
	closed := n.dial(service, driver.ProtocolUDP, driver.Params{})
	assert.Equal(t, driver.ReasonNoListener, n.expect(closed, driver.EventRejected).Reason)

	listener, err := n.server.Listen(driver.ListenConfig{Local: service, Protocol: driver.ProtocolUDP, Backlog: 1})
	require.NoError(t, err)
	n.drop = first(SIDRRep)
	active := n.dial(service, driver.ProtocolUDP, driver.Params{PrivateData: []byte("who")})
	n.run(time.Second)
	request := n.expect(listener, driver.EventRequest)
	assert.Len(t, request.Peer.PrivateData, driver.MaxLookupData)
	passive := request.Request.Handle.(*ID)
	require.NoError(t, n.server.Accept(n.now, passive, driver.Params{QPN: 77}))
	n.run(3 * time.Second)
	assert.EqualValues(t, 77, n.expect(active, driver.EventReply).Attr.RemoteQPN)
	n.expect(listener, noEvent)
	n.requireEmpty([]*ID{closed, active}, []*ID{passive, listener})
}

// FuzzReceive changes real messages, and delivers them to IDs in every state.
func FuzzReceive(f *testing.F) {
	for i := range uint8(12) {
		f.Add(i, uint8(17), []byte{byte(REQ) + i%9})
		f.Add(i, uint8(32), []byte{0xff, 0xff, 0xff, 0xff})
	}
	f.Fuzz(func(t *testing.T, which, at uint8, patch []byte) {
		n := newNetwork(t, 1, 2)
		a1, p1 := n.connect(n.params())
		a2, p2 := n.request(n.params())
		a3, p3 := n.request(n.params())
		require.NoError(t, n.server.Accept(n.now, p3, n.params()))
		a4, p4 := n.connect(n.params())
		n.client.Close(n.now, a4)
		a5 := n.dial(service, driver.ProtocolTCP, n.params())
		n.run(100 * time.Millisecond)

		mad := n.sent[int(which)%len(n.sent)].Encode()
		copy(mad[at:], patch)
		n.server.Receive(n.now, Packet{Peer: n.client.port.Addr, MAD: mad})
		n.client.Receive(n.now, Packet{Peer: n.server.port.Addr, MAD: mad})
		n.requireEmpty([]*ID{a1, a2, a3, a5}, []*ID{p1, p2, p3, p4})
	})
}
