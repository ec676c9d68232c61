package gsi

import (
	"net/netip"
	"slices"
	"time"

	"github.com/verbena/verbena/cm/driver"
	verbs "github.com/verbena/verbena/verbs/driver"
)

const (
	defaultPKey   = 0xffff
	permissiveLID = 0xffff
	psnMask       = 1<<24 - 1
	rate10Gbps    = 3
)

// Connect sends a REQ, or a SIDR_REQ.
func (m *Machine) Connect(now time.Time, id *ID, p driver.Params) error {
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
		msg.Retries, msg.MTU, msg.Timeout = p.Retries, id.attr.MTU, id.attr.Timeout
		msg.LocalResponse, msg.RemoteResponse, msg.MaxRetries = responseCode, responseCode, maxRetries
		msg.LocalLID, msg.RemoteLID = permissiveLID, permissiveLID
		msg.LocalGID, msg.RemoteGID = verbs.GIDFromAddr(m.port.Addr.Addr()), id.attr.Path.GID
		msg.Rate, msg.TrafficClass, msg.HopLimit = rate10Gbps, id.attr.Path.TrafficClass, hopLimit
	}
	msg.Service, msg.PKey = id.protocol.Service(id.remote.Port()), defaultPKey
	msg.Private = slices.Concat(header[:addressesLen], p.PrivateData)
	m.request(now, id, msg)
	return nil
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
	qp := remoteQP{id.peer, msg.GUID, msg.QPN}
	reason := driver.ReasonUnsupported
	if m.endStale(now, qp) {
		reason = driver.ReasonStale
	} else if usableQPN(msg.QPN) {
		id.state, id.remoteQP, m.qps[qp] = repReceived, qp, id
		id.attr.RemoteQPN, id.attr.SendPSN, id.attr.RNRRetries = msg.QPN, msg.PSN, msg.RNRRetries
		id.post(driver.Event{Type: driver.EventReply, Peer: peerParams(msg, msg.Private), Attr: id.attr})
		m.schedule(id, now.Add(verbs.ACKTimeout(serviceCode)))
		return
	}
	m.send(id, &Message{Kind: REJ, About: aboutREP, Reason: reason})
	m.finish(now, id, driver.Event{Type: driver.EventRejected, Reason: reason})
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
