package roce

import (
	"github.com/verbena/verbena/drivers/rxe/internal/link"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

// responder is the state of a QP's incoming requests.
type responder struct {
	expected    wire.PSN
	msn         uint32
	established bool

	// The message that has begun.
	inside       wire.Traits // Send, Write, or 0 between messages
	received     uint32
	addr         uint64 // of a write
	rkey, length uint32
	target       *SRQ // that an XRC request named

	// The receive request that it goes into.
	holding bool
	wqe     recvWQE
	sgl     []driver.SGE
	from    *SRQ
	kept    []driver.SGE // storage for sgl, once its slot in the ring is free

	owed    bool          // an ACK or NAK has to be sent
	offered bool          // an ACK would be of use, though none was asked for
	nak     wire.Syndrome // which, if it is a NAK
	silent  bool          // a NAK has told what is expected; drop all else
	replied bool          // the application has posted since the last ACK

	replies    []reply // reads and atomics that wait to be answered
	atomics    []reply // the latest results, for duplicates
	lastAtomic int
}

// verdict is the outcome of a request packet.
type verdict uint8

const (
	accepted verdict = iota
	lost             // the sender recalled the payload
	notReady
	invalidRequest
	accessViolation
	// These complete the receive request with an error.
	receiveTooShort
	receiveProtection
	invalidateRefused
)

// receiveRequest is the responder of RC and XRC.
func (q *QP) receiveRequest(p *link.Packet) {
	r := &q.resp
	if q.service == wire.XRC && q.domain == nil {
		q.e.count.dropNoQP++ // a send QP has no responder
		return
	}
	switch ahead := p.PSN.Since(r.expected); {
	case ahead < 0:
		q.receiveDuplicate(p)
		return
	case ahead > 0:
		q.e.count.outOfSequence++
		if !r.silent {
			q.e.count.sequenceNAKsSent++
			q.oweNAK(wire.NAKSequence)
		}
		return
	}
	switch v := q.execute(p); v {
	case accepted:
		r.nak, r.silent = 0, false
		switch traits := p.Opcode.Traits(); {
		case traits&wire.HasPayload == 0: // its reply acknowledges it
		case p.AckRequest:
			q.oweACK(traits&wire.Last != 0)
		case traits&wire.Last != 0:
			q.offerACK()
		}
	case lost:
		q.oweNAK(wire.NAKSequence)
	case notReady:
		q.e.count.rnrSent++
		q.oweNAK(wire.KindRNR | wire.Syndrome(q.attr.RNRTimer))
	default:
		q.refuse(v, p.PSN)
	}
}

// receiveUnreliable is the responder of UC. A message that lacks a packet is
// dropped, and its receive request serves the next.
func (q *QP) receiveUnreliable(p *link.Packet) {
	r := &q.resp
	if p.Opcode.Traits()&wire.First != 0 {
		r.expected, r.inside = p.PSN, 0
	}
	v := invalidRequest
	if p.PSN == r.expected {
		v = q.execute(p)
	}
	switch {
	case v == accepted:
		return
	case v >= receiveTooShort:
		q.refuse(v, p.PSN)
	case v == notReady:
		q.e.count.dropNoReceive++
	default:
		q.e.count.dropUnreliable++
	}
	r.inside = 0
}

// execute checks the packet that is expected, in the specification's order, and
// carries it out.
func (q *QP) execute(p *link.Packet) verdict {
	r, traits := &q.resp, p.Opcode.Traits()
	if q.state == driver.StateRTR && !r.established {
		r.established = true
		q.Raise(driver.EventEstablished)
	}
	if !q.inSequence(traits) || !q.findTarget(p) || !q.payloadFits(p, traits) {
		return invalidRequest
	}
	if traits&wire.First != 0 {
		r.received = 0
	}
	var v verdict
	switch {
	case traits&wire.Send != 0:
		v = q.executeSend(p, traits)
	case traits&wire.Write != 0:
		v = q.executeWrite(p, traits)
	case traits&wire.Read != 0:
		return q.executeRead(p)
	default:
		return q.executeAtomic(p)
	}
	if v != accepted {
		return v
	}
	packets := q.packets(uint32(len(p.Payload)))
	q.e.count.rxPackets += uint64(packets - 1)
	r.expected, r.inside = r.expected.Add(int(packets)), traits&(wire.Send|wire.Write)
	if traits&wire.Last != 0 {
		r.inside = 0
		r.msn++
	}
	return accepted
}

// inSequence reports whether the opcode may follow the last one.
func (q *QP) inSequence(traits wire.Traits) bool {
	if traits&wire.First != 0 {
		return q.resp.inside == 0
	}
	return traits&q.resp.inside != 0
}

// findTarget looks up the SRQ that an XRC request names. It must be in the QP's
// domain, and the same for a whole message.
func (q *QP) findTarget(p *link.Packet) bool {
	if q.domain == nil {
		return true
	}
	r, s := &q.resp, q.e.srqs.get(p.SRQ)
	if s == nil || s.domain != q.domain || (r.inside != 0 || r.holding) && s != r.target {
		return false
	}
	r.target = s
	return true
}

// targetPD returns the PD that guards the memory which the request names.
func (q *QP) targetPD() *PD {
	if q.domain != nil {
		return q.resp.target.pd
	}
	return q.pd
}

// payloadFits checks the length against the path MTU: only a message's last
// packet may be shorter, and only a whole message may be empty.
func (q *QP) payloadFits(p *link.Packet, traits wire.Traits) bool {
	size, mtu := len(p.Payload), 1<<q.mtuShift
	switch {
	case size > mtu && !p.Local:
		return false
	case traits&wire.Last == 0:
		return size > 0 && size&(mtu-1) == 0
	}
	return size > 0 || traits&wire.First != 0
}

func (q *QP) executeSend(p *link.Packet, traits wire.Traits) verdict {
	r, size := &q.resp, uint32(len(p.Payload))
	if !q.holdReceive() {
		return notReady
	}
	switch {
	case size > r.wqe.length-r.received:
		return receiveTooShort
	case !q.e.scatter(q.receivePD(), r.sgl, r.received, p.Payload):
		return receiveProtection
	case p.Recalled():
		q.keepReceive()
		return lost
	case traits&wire.HasIETH != 0 && !q.invalidate(q.targetPD(), p.Imm, true):
		return invalidateRefused
	}
	if r.received += size; traits&wire.Last != 0 {
		q.deliver(p, driver.WCRecv)
	} else {
		q.keepReceive()
	}
	return accepted
}

func (q *QP) executeWrite(p *link.Packet, traits wire.Traits) verdict {
	r, size := &q.resp, uint32(len(p.Payload))
	if traits&wire.First != 0 {
		r.addr, r.rkey, r.length = p.Addr, p.RKey, p.Length
	}
	left := r.length - r.received
	if q.attr.Access&driver.RemoteWrite == 0 || r.length > MaxMessage || size > left || (size == left) != (traits&wire.Last != 0) {
		return invalidRequest
	}
	// The rest of the message is checked each time, since the key may be gone.
	target, ok := q.remote(q.targetPD(), r.rkey, r.addr+uint64(r.received), left, driver.RemoteWrite)
	if !ok {
		return accessViolation
	}
	if traits&wire.HasImm != 0 && !q.holdReceive() {
		return notReady
	}
	target.mem = target.mem[:size]
	target.write(p.Payload)
	if p.Recalled() {
		q.keepReceive()
		return lost
	}
	if r.received += size; traits&wire.HasImm != 0 {
		q.deliver(p, driver.WCRecvWriteImm)
	}
	return accepted
}

// refusal is how the responder ends a connection.
type refusal struct {
	nak    wire.Syndrome
	status driver.Status
	detail string
}

var refusals = [...]refusal{
	invalidRequest:    {wire.NAKInvalidRequest, driver.StatusRemoteInvalidRequest, "the peer sent a request that this QP does not accept"},
	accessViolation:   {wire.NAKRemoteAccess, driver.StatusLocalAccess, "the peer used a key that does not grant its request"},
	receiveTooShort:   {wire.NAKInvalidRequest, driver.StatusLocalLength, "the peer sent more than the receive request holds"},
	receiveProtection: {wire.NAKRemoteOperation, driver.StatusLocalProtection, "a receive request names memory that it may not write"},
	invalidateRefused: {wire.NAKRemoteAccess, driver.StatusLocalAccess, "the peer tried to invalidate a key that it may not"},
}

// refuse sends a fatal NAK and fails the QP. The application learns of it from a
// receive request if one is to blame, and otherwise from an event.
func (q *QP) refuse(v verdict, psn wire.PSN) {
	how := &refusals[v]
	switch v {
	case invalidRequest:
		q.e.count.invalidRequests++
		q.Raise(driver.EventQPInvalidRequest)
	case accessViolation:
		q.e.count.accessErrors++
		q.Raise(driver.EventQPAccessError)
	default:
		q.releaseReceive(driver.WCRecv, how.status, false)
	}
	if q.reliable {
		q.resp.owed, q.resp.offered = false, false
		q.acknowledgeWith(how.nak, psn)
	}
	q.fail(driver.Failure{Status: how.status, PSN: uint32(psn), Detail: how.detail})
}
