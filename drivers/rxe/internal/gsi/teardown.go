package gsi

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"time"

	"github.com/verbena/verbena/cm/driver"
)

// Reject refuses a request or a reply.
func (m *Machine) Reject(now time.Time, id *ID, data []byte) error {
	if id.state != reqReceived && id.state != repReceived {
		return id.wrongState()
	}
	if id.isLookup() {
		return m.answerLookup(now, id, &Message{Status: lookupRejected, Private: data})
	}
	if err := checkData(data, driver.MaxRejectData); err != nil {
		return err
	}
	m.abort(now, id, driver.ReasonConsumer, slices.Clone(data), driver.Event{})
	return nil
}

// abort gives up an ID that is not yet connected, and tells the peer.
func (m *Machine) abort(now time.Time, id *ID, reason driver.Reason, data []byte, event driver.Event) {
	msg := &Message{Kind: REJ, About: aboutOther, Reason: reason, Private: data}
	switch id.state {
	case reqReceived:
		msg.About = aboutREQ
		if reason == driver.ReasonTimeout {
			// Linux looks a timeout up by its sender's ID, which it learns only from a REP.
			msg.Reason = driver.ReasonNoResources
		}
	case repReceived:
		msg.About = aboutREP
	default:
	}
	if msg.Reason == driver.ReasonTimeout {
		// We may not know the peer's communication ID, so it looks for ours by GUID.
		msg.InfoLen = 8
		binary.BigEndian.PutUint64(msg.Info[:], m.port.GUID)
	}
	switch {
	case !id.isLookup():
		m.send(id, msg)
	case id.state == reqReceived:
		m.send(id, &Message{Kind: SIDRRep, Status: lookupRejected, Service: id.service()})
	}
	m.finish(now, id, event)
}

func (m *Machine) onReject(now time.Time, from netip.AddrPort, msg *Message) {
	id := m.find(from, msg)
	if msg.RemoteID == 0 {
		id = m.requests[requestKey{peer: from, id: msg.LocalID}]
	}
	switch {
	case id == nil || id.state >= timeWait || m.retryWithMTU(now, id, msg):
	case id.state >= repReceived && msg.About == aboutREQ && msg.Reason != driver.ReasonTimeout:
		// This answers a duplicate of a request that has had its reply.
	case id.state == dreqSent:
		m.finish(now, id, driver.Event{Type: driver.EventDisconnected})
	default:
		id.last = nil
		m.finish(now, id, driver.Event{Type: driver.EventRejected, Reason: msg.Reason, Peer: driver.Params{PrivateData: msg.Private}})
	}
}

// Disconnect sends a DREQ. The peer's own is answered when it arrives.
func (m *Machine) Disconnect(now time.Time, id *ID) error {
	switch id.state {
	case established:
		m.sendDisconnect(now, id)
	case dreqSent, timeWait, ended:
	default:
		return id.wrongState()
	}
	return nil
}

func (m *Machine) sendDisconnect(now time.Time, id *ID) {
	m.release(id)
	id.state, id.tid = dreqSent, m.random()
	m.send(id, &Message{Kind: DREQ, QPN: id.attr.RemoteQPN})
	m.startRetries(now, id)
}

// Break ends a connection whose QP has failed. The peer is told, if it lives, but the
// program does not wait for that.
func (m *Machine) Break(now time.Time, id *ID) {
	if id.state == established || id.state == repSent {
		m.sendDisconnect(now, id)
	}
	if id.state == dreqSent {
		id.end(driver.Event{Type: driver.EventDisconnected})
	}
}

// Refused handles a message of ours for which the peer's host has no socket.
func (m *Machine) Refused(now time.Time, p Packet) {
	msg, err := Decode(p.MAD)
	if err != nil {
		return
	}
	id := m.byLocal[msg.LocalID]
	if id == nil || id.peer != p.Peer || id.tid != msg.TID {
		return
	}
	switch id.state {
	case reqSent:
		m.finish(now, id, driver.Event{Type: driver.EventRejected, Reason: driver.ReasonNoListener})
	case reqReceived, repSent, repReceived:
		m.finish(now, id, driver.Event{Type: driver.EventUnreachable})
	case dreqSent:
		m.finish(now, id, driver.Event{Type: driver.EventDisconnected})
	default:
	}
}

func (m *Machine) onDisconnect(now time.Time, from netip.AddrPort, msg *Message) {
	id := m.find(from, msg)
	if id != nil && id.state < timeWait && id.state >= repSent {
		if msg.QPN != id.qpn {
			return
		}
		// In state repSent, the RTU was lost and the connection is over already.
		id.last = nil
		m.finish(now, id, driver.Event{Type: driver.EventDisconnected})
	}
	if id != nil {
		msg.TrafficClass = id.trafficClass
	}
	// A DREQ for no connection is a duplicate whose DREP was lost.
	m.answer(from, msg, &Message{Kind: DREP})
}

// endStale ends the connection to a QP that is being connected anew: its owner
// has forgotten us. It reports whether there was one.
func (m *Machine) endStale(now time.Time, qp remoteQP) bool {
	id := m.qps[qp]
	switch {
	case id == nil:
		return false
	case id.state == established:
		m.Break(now, id)
	default:
		m.abort(now, id, driver.ReasonStale, nil, driver.Event{Type: driver.EventRejected, Reason: driver.ReasonStale})
	}
	return true
}

// Close ends what the ID has under way. A DREQ is still sent again afterwards.
func (m *Machine) Close(now time.Time, id *ID) {
	switch id.state {
	case listening:
		for event, ok := id.NextEvent(); ok; event, ok = id.NextEvent() {
			m.abort(now, event.Request.Handle.(*ID), driver.ReasonNoListener, nil, driver.Event{})
		}
		id.state = ended
	case idle, holding, seeking:
		id.state = ended
	case reqSent:
		m.abort(now, id, driver.ReasonTimeout, nil, driver.Event{})
	case reqReceived, repSent, repReceived:
		m.abort(now, id, driver.ReasonConsumer, nil, driver.Event{})
	default:
		_ = m.Disconnect(now, id) // it takes all other states
	}
	id.events = nil
	m.unbind(id)
}

// finish posts the ID's last event, if it has a type, and starts time-wait, in
// which duplicates are still known as such.
func (m *Machine) finish(now time.Time, id *ID, event driver.Event) {
	if event.Type != 0 {
		id.end(event)
	}
	if l := id.listener; l != nil {
		l.events = slices.DeleteFunc(l.events, func(e driver.Event) bool { return e.Request.Handle == id })
		id.listener = nil
	}
	m.release(id)
	if m.waiting >= maxTimeWait {
		m.forget(id)
		return
	}
	m.waiting++
	id.state = timeWait
	m.schedule(id, now.Add(timeWaitSpan))
}

// end posts the final event, once.
func (id *ID) end(event driver.Event) {
	if !id.hasEnded {
		id.hasEnded = true
		id.post(event)
	}
}

// release lets the peer's QP be connected again.
func (m *Machine) release(id *ID) {
	if m.qps[id.remoteQP] == id {
		delete(m.qps, id.remoteQP)
	}
}

func (m *Machine) forget(id *ID) {
	if key := (requestKey{id.peer, id.remoteID, id.isLookup()}); m.requests[key] == id {
		delete(m.requests, key)
	}
	delete(m.byLocal, id.localID)
	m.unschedule(id)
	id.state, id.last = ended, nil
}
