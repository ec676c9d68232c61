package gsi

import (
	"net/netip"
	"slices"
	"time"

	"github.com/verbena/verbena/cm/driver"
	verbs "github.com/verbena/verbena/verbs/driver"
	xrc "github.com/verbena/verbena/xrc/driver"
)

// addressesLen is where the user's data starts in a request's private data.
const addressesLen = driver.IPHeaderLen - driver.MaxRequestData

// The status of a SIDR_REP.
const (
	lookupValid       = 0
	lookupUnsupported = 1
	lookupRejected    = 2
	lookupVersion     = 5
)

// repeated returns the ID that an earlier copy of a request has made, or nil. The
// communication ID alone does not tell: a device that follows another in its slot may
// draw one of those that are still in time-wait here.
func (m *Machine) repeated(from netip.AddrPort, req *Message) *ID {
	if id := m.requests[requestKey{from, req.LocalID, req.Kind == SIDRReq}]; id != nil && id.requestTID == req.TID {
		return id
	}
	return nil
}

func (m *Machine) onRequest(now time.Time, from netip.AddrPort, msg *Message) {
	key := requestKey{from, msg.LocalID, msg.Kind == SIDRReq}
	if id := m.repeated(from, msg); id != nil {
		m.onDuplicate(id)
		return
	}
	listener, header, reason := m.screen(from, msg)
	qp := remoteQP{from, msg.GUID, msg.QPN}
	switch {
	case !key.lookup && m.endStale(now, qp): // whatever becomes of the request
		m.refuse(from, msg, driver.ReasonStale)
		return
	case reason != 0:
		m.refuse(from, msg, reason)
		return
	case len(listener.events) >= listener.backlog:
		return // the sender tries again, as with TCP
	}
	id := m.newID(listener.protocol, listener.layout)
	id.qpType = listener.qpType
	id.state, id.listener, id.peer = reqReceived, listener, from
	id.local = m.zoned(netip.AddrPortFrom(header.Destination, listener.local.Port()))
	id.remote = m.zoned(header.Source)
	id.trafficClass = msg.TrafficClass
	id.remoteID, id.tid = msg.LocalID, msg.TID
	id.requestTID = msg.TID
	id.responseTime = msg.LocalResponse
	id.hasAltPath = msg.AltLID != 0
	m.number(id)
	m.requests[key] = id
	if !key.lookup {
		id.remoteQP, m.qps[qp] = qp, id
		id.attr = verbs.QPAttr{
			Path: id.path(), MTU: msg.MTU, RemoteQPN: msg.QPN,
			SendPSN: msg.PSN, RecvPSN: uint32(m.random()) & psnMask,
			Timeout: ownTimeout(msg), Retries: msg.Retries, RNRRetries: msg.RNRRetries,
		}
		id.attr.Path.FlowLabel = msg.FlowLabel
	}
	listener.post(driver.Event{Type: driver.EventRequest, Request: id.Describe(), Peer: peerParams(msg, msg.Private[addressesLen:]), Attr: id.attr})
	m.schedule(id, now.Add(verbs.ACKTimeout(serviceCode)))
}

// screen finds the listener of a request, or the reason to refuse it.
func (m *Machine) screen(from netip.AddrPort, msg *Message) (listener *ID, header driver.IPHeader, reason driver.Reason) {
	reason = driver.ReasonNoListener
	for _, id := range m.bound[msg.Service] {
		switch {
		case id.state != listening:
		case header.Decode(msg.Private, id.layout) != nil || header.Major != 0 || !isPlausible(header.Source.Addr(), from.Addr()):
			reason = driver.ReasonUnsupported
		case covers(id.claim(), header.Destination) && m.owns(id, header.Destination):
			return id, header, m.checkRequest(id, from, msg)
		}
	}
	return nil, header, reason
}

// isPlausible reports whether a program behind the device at from can have the address
// that it claims. Servers trust loopback addresses, so no other host may pass for one.
func isPlausible(source, from netip.Addr) bool {
	return !source.IsUnspecified() && !source.IsMulticast() && (!source.IsLoopback() || from.IsLoopback())
}

func (m *Machine) checkRequest(listener *ID, from netip.AddrPort, msg *Message) driver.Reason {
	switch {
	case msg.wantedType() != listener.qpType:
		return driver.ReasonInvalidTransport
	case msg.Kind == SIDRReq:
		return 0
	case msg.LocalGID != verbs.GIDFromAddr(from.Addr()) || msg.RemoteGID != verbs.GIDFromAddr(m.port.Addr.Addr()):
		// Otherwise a request could point our QP at a third host.
		return driver.ReasonInvalidGID
	case msg.PKey|fullMember != defaultPKey:
		// The port has no such path. The specification has no better reason, and Linux gives this one.
		return driver.ReasonInvalidGID
	case msg.MTU < verbs.MTU256 || msg.MTU > m.port.MTU(from.Addr()):
		return driver.ReasonInvalidMTU
	case !usableQPN(msg.QPN):
		return driver.ReasonUnsupported
	}
	return 0
}

// refuse rejects a request, and keeps nothing of it.
func (m *Machine) refuse(from netip.AddrPort, req *Message, reason driver.Reason) {
	msg := &Message{Kind: REJ, About: aboutREQ, Reason: reason}
	switch {
	case req.Kind == SIDRReq && reason == driver.ReasonClassVersion:
		msg = &Message{Kind: SIDRRep, Status: lookupVersion, Service: req.Service}
	case req.Kind == SIDRReq:
		msg = &Message{Kind: SIDRRep, Status: lookupUnsupported, Service: req.Service}
	case reason == driver.ReasonInvalidMTU:
		msg.InfoLen, msg.Info[0] = 1, byte(m.port.MTU(from.Addr()))<<4
	case reason == driver.ReasonInvalidGID:
		own := verbs.GIDFromAddr(m.port.Addr.Addr())
		msg.InfoLen = uint8(copy(msg.Info[:], own[:]))
	case reason == driver.ReasonClassVersion:
		msg.InfoLen, msg.Info[0] = 1, classVersion
	}
	m.answer(from, req, msg)
}

func (m *Machine) onDuplicate(id *ID) {
	switch {
	case id.state == reqReceived && !id.isLookup():
		m.send(id, &Message{Kind: MRA, About: aboutREQ, ServiceTimeout: serviceCode})
	case id.state == repSent, id.state == timeWait && id.isLookup():
		m.repeat(id)
	case id.state == timeWait:
		m.send(id, lateRejection(id.last))
	}
}

// lateRejection answers a request that is repeated in time-wait (12.9.6), given the last
// message of its ID. Its sender has seen no reply, and then Linux heeds only a REJ that is
// about the REQ, and whose reason is not a timeout.
func lateRejection(last *Message) *Message {
	msg := &Message{Kind: REJ, About: aboutREQ, Reason: driver.ReasonStale}
	if last != nil && last.Kind == REJ && last.Reason != driver.ReasonTimeout {
		msg.Reason, msg.Private = last.Reason, last.Private
	}
	return msg
}

// Accept sends a REP, or a SIDR_REP.
func (m *Machine) Accept(now time.Time, id *ID, p driver.Params) error {
	if id.state != reqReceived {
		return id.wrongState()
	}
	if id.isLookup() {
		return m.answerLookup(now, id, &Message{Status: lookupValid, QPN: p.QPN, QKey: driver.QKey, Private: p.PrivateData})
	}
	if err := checkData(p.PrivateData, driver.MaxReplyData); err != nil {
		return err
	}
	msg := m.ownMessage(REP, id, p)
	msg.Timeout, msg.Private = ackDelayCode, slices.Clone(p.PrivateData)
	if id.qpType == xrc.TypeRecv {
		msg.QPN, msg.EEContext = 0, p.QPN
		msg.SRQ = 1
	}
	if id.hasAltPath {
		msg.Failover = failoverUnsupported
	}
	id.state = repSent
	m.send(id, msg)
	m.startRetries(now, id)
	return nil
}

func (m *Machine) answerLookup(now time.Time, id *ID, msg *Message) error {
	if err := checkData(msg.Private, driver.MaxLookupReplyData); err != nil {
		return err
	}
	msg.Kind, msg.Service, msg.Private = SIDRRep, id.service(), slices.Clone(msg.Private)
	m.send(id, msg)
	m.finish(now, id, driver.Event{})
	return nil
}

func (m *Machine) onReady(from netip.AddrPort, msg *Message) {
	if id := m.find(from, msg); id != nil && id.state == repSent {
		id.state, id.last = established, nil
		m.unschedule(id)
		id.post(driver.Event{Type: driver.EventEstablished})
	}
}
