package gsi

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/verbena/verbena/cm/driver"
	verbs "github.com/verbena/verbena/verbs/driver"
	xrc "github.com/verbena/verbena/xrc/driver"
)

const (
	defaultPKey   = 0xffff
	fullMember    = 0x8000 // of a P_Key
	permissiveLID = 0xffff
	psnMask       = 1<<24 - 1
)

// Connect prepares a REQ, or a SIDR_REQ, for SendRequest.
func (m *Machine) Connect(id *ID, p driver.Params) error {
	if id.state != idle {
		return id.wrongState()
	}
	limit := driver.MaxRequestData
	if id.isLookup() {
		limit = driver.MaxLookupData
	}
	if err := checkData(p.PrivateData, limit); err != nil {
		return err
	}
	header, err := driver.IPHeader{Source: id.local, Destination: id.remote.Addr()}.Encode(id.layout)
	if err != nil {
		return err
	}
	id.attr.RecvPSN, id.attr.Retries = uint32(m.random())&psnMask, p.Retries
	msg := &Message{Kind: SIDRReq}
	if !id.isLookup() {
		msg = m.ownMessage(REQ, id, p)
		msg.setTransport(id.qpType)
		msg.Retries = p.Retries
		msg.LocalResponse = responseCode
		msg.RemoteResponse = responseCode
		msg.MaxRetries = maxRetries
		msg.LocalLID, msg.RemoteLID = permissiveLID, permissiveLID
		msg.TrafficClass, msg.HopLimit = id.trafficClass, hopLimit
		// Rate stays 0, for "that of the port": an adapter takes any other as its limit.
		switch {
		case id.timeout == nil:
			msg.Timeout = ackTimeoutCode
		case *id.timeout == 0:
			msg.Timeout, msg.EEContext = longestTimeoutCode, endlessTimeout
		default:
			msg.Timeout, msg.EEContext = *id.timeout, exactTimeout
		}
		id.attr.Timeout = ownTimeout(msg)
	}
	msg.Service, msg.PKey = id.protocol.Service(id.remote.Port()), defaultPKey
	msg.Private = slices.Concat(header[:addressesLen], p.PrivateData)
	id.state, id.last = seeking, msg
	return nil
}

// SendRequest sends what Connect has prepared, unless the ID was closed since. device
// is that of the listener if that is on this host, and otherwise the zero value.
func (m *Machine) SendRequest(now time.Time, id *ID, device netip.AddrPort) {
	if id.state != seeking {
		return
	}
	own, remote := m.port.Addr, id.remote.Addr().WithZone("")
	id.peer = cmp.Or(device, netip.AddrPortFrom(remote, RoCEPort))
	switch {
	case !device.IsValid() && (remote.IsLoopback() || id.anyHostAddr):
		m.GiveUp(id, driver.Event{Type: driver.EventRejected, Reason: driver.ReasonNoListener})
		return
	case id.peer.Addr().Is4() != own.Addr().Is4():
		m.GiveUp(id, driver.Event{Type: driver.EventUnreachable})
		return
	}
	id.attr.Path = id.path()
	if msg := id.last; !id.isLookup() {
		id.attr.MTU = m.port.MTU(id.peer.Addr())
		msg.MTU = id.attr.MTU
		msg.LocalGID, msg.RemoteGID = verbs.GIDFromAddr(own.Addr()), id.attr.Path.GID
	}
	m.request(now, id, id.last)
}

// GiveUp ends an ID in place of SendRequest.
func (m *Machine) GiveUp(id *ID, event driver.Event) {
	if id.state == seeking {
		id.state, id.last = ended, nil
		id.post(event)
	}
}

func (m *Machine) request(now time.Time, id *ID, msg *Message) {
	m.number(id)
	id.state, id.tid = reqSent, m.random()
	m.send(id, msg)
	m.startRetries(now, id)
}

func (m *Machine) onReply(now time.Time, from netip.AddrPort, msg *Message) {
	id := m.find(from, msg)
	switch {
	case id == nil:
		m.answer(from, msg, &Message{Kind: REJ, About: aboutREP, Reason: driver.ReasonStale})
		return
	case id.state == repReceived:
		m.send(id, &Message{Kind: MRA, About: aboutREP, ServiceTimeout: serviceCode})
		return
	case id.state != reqSent:
		// Our RTU or REJ was lost.
		if id.last != nil && (id.last.Kind == RTU || id.last.Kind == REJ) {
			m.repeat(id)
		}
		return
	}
	id.remoteID = msg.LocalID
	if id.qpType == xrc.TypeSend {
		msg.QPN = msg.EEContext
	}
	qp := remoteQP{id.peer, msg.GUID, msg.QPN}
	reason := driver.ReasonUnsupported
	if m.endStale(now, qp) {
		reason = driver.ReasonStale
	} else if usableQPN(msg.QPN) {
		id.state, id.remoteQP, m.qps[qp] = repReceived, qp, id
		id.attr.RemoteQPN, id.attr.SendPSN, id.attr.RNRRetries = msg.QPN, msg.PSN, msg.RNRRetries
		if id.timeout == nil {
			id.attr.Timeout = max(id.attr.Timeout, timeoutFor(msg.Timeout))
		}
		id.post(driver.Event{Type: driver.EventReply, Peer: peerParams(msg, msg.Private), Attr: id.attr})
		m.schedule(id, now.Add(verbs.ACKTimeout(serviceCode)))
		return
	}
	m.send(id, &Message{Kind: REJ, About: aboutREP, Reason: reason})
	m.finish(now, id, driver.Event{Type: driver.EventRejected, Reason: reason})
}

// timeoutFor returns an ACK timeout that covers the round trip which a request assumes,
// and the time that the reply's sender may take to acknowledge (12.7.34).
func timeoutFor(ackDelay uint8) uint8 {
	if ackDelay <= ackDelayCode {
		return ackTimeoutCode
	}
	return min(max(ackDelay, ackTimeoutCode)+1, longestTimeoutCode)
}

// Establish sends the RTU.
func (m *Machine) Establish(id *ID) error {
	if id.state != repReceived {
		return id.wrongState()
	}
	id.state = established
	m.unschedule(id)
	m.send(id, &Message{Kind: RTU})
	return nil
}

func (m *Machine) onLookupReply(now time.Time, from netip.AddrPort, msg *Message) {
	id := m.find(from, msg)
	if id == nil || id.state != reqSent {
		return
	}
	event := driver.Event{Type: driver.EventRejected, Reason: driver.LookupReason(msg.Status), Peer: driver.Params{PrivateData: msg.Private}}
	if msg.Status == lookupValid {
		event.Type, event.Reason, event.Peer.QPN = driver.EventReply, 0, msg.QPN
		event.Attr = verbs.QPAttr{Path: id.attr.Path, RemoteQPN: msg.QPN, QKey: msg.QKey}
	}
	m.finish(now, id, event)
}

// retryWithMTU answers a rejection that names a smaller MTU with a new request.
// The MTU falls each time, so this ends.
func (m *Machine) retryWithMTU(now time.Time, id *ID, rej *Message) bool {
	mtu := verbs.MTU(rej.Info[0] >> 4)
	if id.state != reqSent || rej.Reason != driver.ReasonInvalidMTU || rej.InfoLen == 0 || mtu < verbs.MTU256 || mtu >= id.attr.MTU {
		return false
	}
	id.attr.MTU, id.last.MTU = mtu, mtu
	m.request(now, id, id.last)
	return true
}
