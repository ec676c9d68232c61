//go:build linux

package rdmacm

import (
	"context"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/xrc"
)

func TestEachSideSeesTheOffersFromItsOwnSide(t *testing.T) {
	t.Parallel()
	client, server := newProcess(t), newProcess(t)
	dialer, listener := client.create(spaceTCP, 0), server.create(spaceTCP, 0)
	port := server.listen(listener, at("0.0.0.0", 0))

	asked := offer(100, "hello")
	asked.InitiatorDepth, asked.ResponderResources = 4, 2
	asked.Retries, asked.RNRRetries = 200, 5
	client.dial(dialer, at("127.0.0.1", port), asked)
	e := server.expect(eventConnectRequest)
	want := connParam{QPN: 100, PrivateDataLen: 56, InitiatorDepth: 2, ResponderResources: 4, FlowControl: 1, Retries: 7, RNRRetries: 5}
	copy(want.PrivateData[:], "hello")
	assert.Equal(t, want, *e.conn())
	assert.EqualValues(t, uidBase, e.UID, "the listener's")
	assert.EqualValues(t, verbs.RemoteWrite|verbs.RemoteRead|verbs.RemoteAtomic, server.qpAttr(e.ID, verbs.StateInit).Access)
	serverRTR, serverRTS := server.qpAttr(e.ID, verbs.StateRTR), server.qpAttr(e.ID, verbs.StateRTS)

	granted := offer(200, "welcome")
	granted.InitiatorDepth, granted.ResponderResources = 0, 3
	granted.RNRRetries = 6
	server.accept(e.ID, granted)
	assert.EqualValues(t, 196, client.expect(eventConnectResponse).conn().PrivateDataLen)
	assert.EqualValues(t, verbs.RemoteWrite, client.qpAttr(dialer, verbs.StateInit).Access, "the server reads nothing")
	clientRTR, clientRTS := client.qpAttr(dialer, verbs.StateRTR), client.qpAttr(dialer, verbs.StateRTS)
	assert.EqualValues(t, 200, clientRTR.RemoteQPN)
	assert.EqualValues(t, 100, serverRTR.RemoteQPN)
	assert.Equal(t, clientRTS.SendPSN, serverRTR.RecvPSN)
	assert.Equal(t, serverRTS.SendPSN, clientRTR.RecvPSN)
	assert.EqualValues(t, 3, clientRTS.InitiatorDepth)
	assert.EqualValues(t, 6, clientRTS.RNRRetries)
	assert.EqualValues(t, 5, serverRTS.RNRRetries)
	assert.Equal(t, server.route(e.ID).Path.LocalGID, clientRTR.Path.GID)

	client.accept(dialer, connParam{})
	assert.EqualValues(t, uidBase+1, server.expect(eventEstablished).UID, "the one that came with the answer")
}

func TestTheQPsOfEachTypeGetTheirAttributes(t *testing.T) {
	t.Parallel()
	const (
		path      = verbs.AttrState | verbs.AttrPath | verbs.AttrMTU | verbs.AttrRemoteQPN | verbs.AttrRecvPSN
		responder = path | verbs.AttrResponderResources | verbs.AttrRNRTimer
		sender    = verbs.AttrState | verbs.AttrSendPSN
		requester = sender | verbs.AttrTimeout | verbs.AttrRetries | verbs.AttrRNRRetries | verbs.AttrInitiatorDepth
	)
	masks := map[verbs.QPType][2]verbs.AttrMask{
		verbs.RC: {responder, requester}, verbs.UC: {path, sender},
		xrc.TypeSend: {path, requester}, xrc.TypeRecv: {responder, sender | verbs.AttrTimeout},
	}
	client, server := newProcess(t), newProcess(t)
	check := func(p *process, id uint32, qpType verbs.QPType, peerQPN uint32) {
		rtr, rts := p.qpAttr(id, verbs.StateRTR), p.qpAttr(id, verbs.StateRTS)
		assert.Equal(t, masks[qpType], [2]verbs.AttrMask{verbs.AttrMask(rtr.Mask), verbs.AttrMask(rts.Mask)}, qpType)
		assert.Equal(t, peerQPN, rtr.RemoteQPN, qpType)
	}
	for active, passive := range map[verbs.QPType]verbs.QPType{verbs.RC: verbs.RC, verbs.UC: verbs.UC, xrc.TypeSend: xrc.TypeRecv} {
		dialer := client.create(spaceIB, active)
		port := server.listen(server.create(spaceIB, passive), at("127.0.0.1", 0))
		client.dial(dialer, at("127.0.0.1", port), offer(100+uint32(active), ""))
		request := server.expect(eventConnectRequest).ID
		check(server, request, passive, 100+uint32(active))
		server.accept(request, offer(200+uint32(passive), ""))
		client.expect(eventConnectResponse)
		check(client, dialer, active, 200+uint32(passive))
	}
}

func TestOptionsCountUntilTheRouteIsResolved(t *testing.T) {
	t.Parallel()
	client, server := newProcess(t), newProcess(t)
	dialer := client.create(spaceTCP, 0)
	client.resolveAddr(dialer, at("127.0.0.1", server.listen(server.create(spaceTCP, 0), at("127.0.0.1", 0))))
	local, _ := client.addresses(dialer)
	require.NoError(t, client.set(dialer, optionTOS, 0x60))
	require.NoError(t, client.set(dialer, optionACKTimeout, 12))
	client.resolveRoute(dialer)
	require.NoError(t, send(client, cmdConnect, connectCmd{ID: dialer, Param: offer(100, "")}))

	request := server.expect(eventConnectRequest).ID
	_, remote := server.addresses(request)
	assert.Equal(t, local, remote)
	assert.EqualValues(t, 0x60, server.qpAttr(request, verbs.StateRTR).Path.TrafficClass)
	assert.EqualValues(t, 12, server.qpAttr(request, verbs.StateRTS).Timeout)
	require.NoError(t, server.set(request, optionACKTimeout, 9))
	assert.EqualValues(t, 9, server.qpAttr(request, verbs.StateRTS).Timeout)
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	for space, want := range map[uint16]struct {
		event                uint32
		rejected, noListener int32
	}{
		spaceTCP: {eventRejected, 28, 8},
		spaceUDP: {eventUnreachable, 2, 1},
	} {
		client, server := newProcess(t), newProcess(t)
		listener := server.create(space, 0)
		address := at("127.0.0.1", server.listen(listener, at("127.0.0.1", 0)))
		client.dial(client.create(space, 0), address, offer(100, ""))
		refusal := rejectCmd{ID: server.expect(eventConnectRequest).ID, PrivateDataLen: 149}
		copy(refusal.PrivateData[:], "full")
		require.ErrorIs(t, send(server, cmdReject, refusal), syscall.EINVAL)
		refusal.PrivateDataLen = 4
		require.NoError(t, send(server, cmdReject, refusal))
		e := client.expect(want.event)
		assert.Equal(t, want.rejected, e.Status)
		assert.Contains(t, string(bytesOf(&e.UD)), "full")

		server.destroy(listener)
		client.dial(client.create(space, 0), address, offer(101, ""))
		assert.Equal(t, want.noListener, client.expect(want.event).Status)
	}
}

func TestAServerOnThisHostMayListenJustAfterTheRequest(t *testing.T) {
	t.Parallel()
	client, server := newProcess(t), newProcess(t)
	listener, dialer := server.create(spaceTCP, 0), client.create(spaceTCP, 0)
	require.NoError(t, server.bind(listener, at("127.0.0.1", 0)))
	address, _ := server.addresses(listener)

	// The server listens between the first refusal and the next try, however slow the test is.
	refused, listens := make(chan struct{}), make(chan struct{})
	table := client.service.device.Table
	next := table.NextEvent
	table.NextEvent = func(ctx context.Context, id any) (driver.Event, error) {
		e, err := next(ctx, id)
		if e.Reason == driver.ReasonNoListener {
			close(refused)
			<-listens
		}
		return e, err
	}
	client.dial(dialer, address, offer(100, "again"))
	<-refused
	err := send(server, cmdListen, shortCmd{ID: listener})
	close(listens)
	require.NoError(t, err)

	e := server.expect(eventConnectRequest)
	assert.Equal(t, "again", string(e.conn().PrivateData[:5]))
	server.accept(e.ID, offer(200, ""))
	client.expect(eventConnectResponse)
}

func TestALookupGivesThePathAndTheQP(t *testing.T) {
	t.Parallel()
	client, server := newProcess(t), newProcess(t)
	dialer := client.create(spaceUDP, 0)
	port := server.listen(server.create(spaceUDP, 0), at("127.0.0.1", 0))
	client.dial(dialer, at("127.0.0.1", port), offer(0, strings.Repeat("?", 180)))
	e := server.expect(eventConnectRequest)
	assert.Equal(t, strings.Repeat("?", 180), string(e.UD.PrivateData[:e.UD.PrivateDataLen]))
	assert.EqualValues(t, driver.QKey, server.qpAttr(e.ID, verbs.StateInit).QKey)
	server.accept(e.ID, offer(200, ""))
	answer := client.expect(eventEstablished).UD
	assert.EqualValues(t, 200, answer.QPN)
	assert.EqualValues(t, driver.QKey, answer.QKey)
	assert.Equal(t, server.route(e.ID).Path.LocalGID, answer.Path.GID)
}

func TestBothSidesLeaveTimeWaitOnceTheyHaveDisconnected(t *testing.T) {
	t.Parallel()
	c := establishedPair(t)
	require.NoError(t, send(c.client, cmdDisconnect, c.dialer))
	c.server.expect(eventDisconnected)
	c.client.expect(eventDisconnected)
	require.NoError(t, send(c.server, cmdDisconnect, c.request))
	c.client.expect(eventTimeWaitExit)
	c.server.expect(eventTimeWaitExit)
	require.NoError(t, send(c.server, cmdDisconnect, c.request))
	assert.EqualValues(t, 5, c.client.destroy(c.dialer))
	assert.EqualValues(t, 3, c.server.destroy(c.request))
	assert.EqualValues(t, 1, c.server.destroy(c.listener))
}

func TestEveryEndOfAnIDDisconnects(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(pair){
		"destroy": func(c pair) { c.client.destroy(c.dialer) },
		"close":   func(c pair) { c.client.service.Close(c.client.fd) },
		"exit": func(c pair) {
			c.client.service.Shutdown()
			c.client.expectNone()
			assert.ErrorIs(t, send(c.client, cmdDisconnect, c.dialer), syscall.ENXIO)
			c.client.destroy(c.dialer)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := establishedPair(t)
			end(c)
			c.server.expect(eventDisconnected)
		})
	}
}

func TestAServerMayBeDoneBeforeTheConfirmation(t *testing.T) {
	t.Parallel()
	c := acceptedPair(t)
	arrived := shortCmd{ID: c.request, Arg: qpEventEstablished}
	require.NoError(t, send(c.server, cmdNotify, arrived))
	c.server.expect(eventEstablished)
	require.ErrorIs(t, send(c.server, cmdNotify, arrived), syscall.EISCONN)
	require.NoError(t, send(c.server, cmdDisconnect, c.request))

	c.client.accept(c.dialer, connParam{})
	c.client.expect(eventDisconnected)
	c.server.expect(eventDisconnected) // and not established again
}

func TestDestroyingAListenerRefusesTheRequestsNotTaken(t *testing.T) {
	t.Parallel()
	client, server := newProcess(t), newProcess(t)
	listener := server.create(spaceTCP, 0)
	client.dial(client.create(spaceTCP, 0), at("127.0.0.1", server.listen(listener, at("127.0.0.1", 0))), offer(100, ""))
	server.awaitEvent()
	assert.Zero(t, server.destroy(listener))
	server.expectNone()
	client.expect(eventRejected)
	for i := range server.service.ids.all {
		t.Errorf("ID %d is left", i.number)
	}
}

func TestRequestsBeyondTheBacklogWaitTheirTurn(t *testing.T) {
	t.Parallel()
	client, server := newProcess(t), newProcess(t)
	listener := server.create(spaceTCP, 0)
	require.NoError(t, send(server, cmdListen, shortCmd{ID: listener, Arg: 1}))
	local, _ := server.addresses(listener)
	const dialers = 4
	for qpn := range uint32(dialers) {
		client.dial(client.create(spaceTCP, 0), local, offer(100+qpn, ""))
	}
	for range dialers {
		server.awaitEvent()
		assert.Equal(t, 1, server.service.channels[server.fd].Len())
		server.expect(eventConnectRequest)
	}
}

func TestMigrationTakesTheEventsAlong(t *testing.T) {
	t.Parallel()
	client, old := newProcess(t), newProcess(t)
	listener := old.create(spaceTCP, 0)
	client.dial(client.create(spaceTCP, 0), at("127.0.0.1", old.listen(listener, at("127.0.0.1", 0))), offer(100, ""))
	old.awaitEvent()

	server := old.withNewChannel()
	assert.Zero(t, ask[uint32](server, cmdMigrateID, idCmd{Response: scratchAt, ID: listener, Arg: uint32(old.fd)}))
	old.expectNone()
	require.ErrorIs(t, send(old, cmdDisconnect, listener), syscall.EINVAL)
	old.service.Close(old.fd)
	server.accept(server.expect(eventConnectRequest).ID, offer(200, ""))
	client.expect(eventConnectResponse)
}
