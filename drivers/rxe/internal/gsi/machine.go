package gsi

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/verbena/verbena/cm/driver"
	verbs "github.com/verbena/verbena/verbs/driver"
)

// RoCEPort is the UDP port of a device that was not given another.
const RoCEPort = 4791

// Port describes the device that a Machine serves.
type Port struct {
	Addr netip.AddrPort // its IP address, with no zone, and UDP port
	// Zone and Scope are the name and index of the interface, if Addr is link-local.
	Zone  string
	Scope int
	// GUID and a QP number tell a peer that its connection is stale. NewAgent sets it.
	GUID uint64
	// Slot tells the device from others on its address.
	Slot int
	// MTU returns what the port and the way to a peer can carry. It does not wait.
	MTU func(peer netip.Addr) verbs.MTU
	// AddrChange, if set, returns a channel that is closed when Addr next leaves its interface.
	AddrChange func() <-chan struct{}
	// HostAddrs returns the addresses of the host, without zones. It does not wait.
	HostAddrs func() []netip.Addr
	Multicast bool // QPs can be attached to groups
}

// Packet is a management datagram and the device that it goes to or came from.
type Packet struct {
	Peer         netip.AddrPort
	TrafficClass uint8
	MAD          []byte
}

// Machine is the state of all listeners, connections and lookups of a device.
// It is not safe for concurrent use.
type Machine struct {
	port   Port
	random func() uint64

	bound    map[driver.ServiceID][]*ID // who has which port
	byLocal  map[uint32]*ID
	requests map[requestKey]*ID // finds duplicates
	qps      map[remoteQP]*ID   // finds stale connections
	timers   timerHeap
	waiting  int // IDs in time-wait
	outbox   []Packet
}

// requestKey identifies a request by what its sender chose.
type requestKey struct {
	peer   netip.AddrPort
	id     uint32
	lookup bool
}

// remoteQP identifies a QP of a peer. The address is part of it, so that one
// host cannot declare another's connection stale.
type remoteQP struct {
	peer netip.AddrPort
	guid uint64
	qpn  uint32
}

// NewMachine returns a Machine with no IDs. Communication IDs, PSNs and ports
// come from random.
func NewMachine(port Port, random func() uint64) *Machine {
	return &Machine{
		port: port, random: random,
		bound: map[driver.ServiceID][]*ID{}, byLocal: map[uint32]*ID{}, requests: map[requestKey]*ID{}, qps: map[remoteQP]*ID{},
	}
}

// state is that of the specification's active and passive sides. The states after
// an MRA differ only in their timers, and have no names here.
type state uint8

const (
	idle state = iota
	listening
	holding // a port or a membership, and no more
	seeking // the listener on this host
	reqSent
	reqReceived
	repSent
	repReceived
	established
	dreqSent
	timeWait
	ended
)

var stateTexts = [...]string{
	idle: "has sent no request", listening: "is a listener", holding: "cannot connect",
	seeking: "awaits a reply", reqSent: "awaits a reply", reqReceived: "is an unanswered request",
	repSent: "was accepted", repReceived: "has an unconfirmed reply", established: "is connected", dreqSent: "is disconnecting",
	timeWait: "has ended", ended: "has ended",
}

// ID is a listener, or one end of a connection or lookup.
type ID struct {
	state         state
	protocol      driver.Protocol
	layout        driver.Layout
	qpType        verbs.QPType
	ipv6Only      bool // these three are as in driver.ListenConfig
	reusePort     bool
	anyHostAddr   bool           // and set only on loopback
	local, remote netip.AddrPort // as programs name the ends
	peer          netip.AddrPort // the other device
	backlog       int            // of a listener
	listener      *ID            // in whose backlog this request is
	reserved      uint16         // a port that its Agent has taken for it
	trafficClass  uint8
	keepAlive     time.Duration
	timeout       *uint8 // if the caller chose one
	events        []driver.Event
	hasEnded      bool // its final event has been posted
	ready         chan struct{}
	addrChange    <-chan struct{} // belongs to the Agent's NextEvent

	localID, remoteID uint32
	tid               uint64
	requestTID        uint64 // of the request that made the ID
	responseTime      uint8  // how long that request's sender may take to answer
	hasAltPath        bool   // that request offered one
	qpn               uint32
	remoteQP          remoteQP
	attr              verbs.QPAttr
	// last is the message that a timeout or the peer's duplicate sends again.
	last  *Message
	timer timer
}

// Describe returns the ID as the table has it.
func (id *ID) Describe() driver.ID {
	return driver.ID{Handle: id, Local: id.local, Remote: id.remote, Port: 1, EndsWithQP: true}
}

// Ready has a value after an event was added. It is safe for concurrent use.
func (id *ID) Ready() <-chan struct{} { return id.ready }

// NextEvent takes the oldest event, if there is one.
func (id *ID) NextEvent() (driver.Event, bool) {
	if len(id.events) == 0 {
		return driver.Event{}, false
	}
	event := id.events[0]
	id.events[0] = driver.Event{}
	id.events = id.events[1:]
	if event.Type == driver.EventRequest {
		event.Request.Handle.(*ID).listener = nil
	}
	return event, true
}

func (id *ID) post(event driver.Event) {
	id.events = append(id.events, event)
	select {
	case id.ready <- struct{}{}:
	default:
	}
}

func (id *ID) service() driver.ServiceID { return id.protocol.Service(id.local.Port()) }

// isUnsettled reports whether the peer may yet repeat the ID's request.
func (id *ID) isUnsettled() bool { return id.state == reqReceived || id.state == repSent }

func (m *Machine) unsettled(service driver.ServiceID) (requests []*ID) {
	for _, id := range m.requests {
		if id.isUnsettled() && id.service() == service {
			requests = append(requests, id)
		}
	}
	return requests
}

func (id *ID) isLookup() bool { return id.qpType == verbs.UD }

func (id *ID) wrongState() error {
	return fmt.Errorf("%w: the ID %s", driver.ErrInvalid, stateTexts[id.state])
}

func (m *Machine) newID(protocol driver.Protocol, layout driver.Layout) *ID {
	id := &ID{protocol: protocol, layout: layout, qpType: ownType(protocol), ready: make(chan struct{}, 1), timer: timer{index: -1}}
	if m.port.AddrChange != nil {
		id.addrChange = m.port.AddrChange()
	}
	return id
}

// number gives the ID a communication ID that is hard to guess.
func (m *Machine) number(id *ID) {
	delete(m.byLocal, id.localID)
	for id.localID = 0; id.localID == 0 || m.byLocal[id.localID] != nil; {
		id.localID = uint32(m.port.Slot)<<idSlotShift | uint32(m.random()%(1<<idSlotShift))
	}
	m.byLocal[id.localID] = id
}

// Outbox returns the packets to send, and forgets them.
func (m *Machine) Outbox() []Packet {
	out := m.outbox
	m.outbox = nil
	return out
}

// Live returns how many entries the Machine holds, in all its tables.
func (m *Machine) Live() int {
	return len(m.bound) + len(m.byLocal) + len(m.requests) + len(m.qps) + len(m.timers) + m.waiting
}

// send addresses a message to the ID's peer, and keeps it for sending again.
func (m *Machine) send(id *ID, msg *Message) {
	msg.TID, msg.LocalID, msg.RemoteID = id.tid, id.localID, id.remoteID
	id.last = msg
	m.repeat(id)
}

func (m *Machine) repeat(id *ID) {
	if id.last != nil {
		m.outbox = append(m.outbox, Packet{Peer: id.peer, TrafficClass: id.trafficClass, MAD: id.last.Encode()})
	}
}

// answer replies to a message for which no state is kept.
func (m *Machine) answer(from netip.AddrPort, to, msg *Message) {
	msg.TID, msg.LocalID, msg.RemoteID = to.TID, to.RemoteID, to.LocalID
	m.outbox = append(m.outbox, Packet{Peer: from, TrafficClass: to.TrafficClass, MAD: msg.Encode()})
}

// Receive handles a datagram. One that is malformed or fits no ID is dropped,
// unless the protocol has an answer for it.
func (m *Machine) Receive(now time.Time, p Packet) {
	const ecnBits = 3
	from := p.Peer
	if refusal := refuseQuery(p.MAD); refusal != nil {
		m.outbox = append(m.outbox, Packet{Peer: from, TrafficClass: p.TrafficClass &^ ecnBits, MAD: refusal})
		return
	}
	msg, err := Decode(p.MAD)
	if msg != nil && msg.Kind != REQ {
		msg.TrafficClass = p.TrafficClass &^ ecnBits // for the answer
	}
	if errors.Is(err, errClassVersion) && (msg.Kind == REQ || msg.Kind == SIDRReq) {
		m.refuse(from, msg, driver.ReasonClassVersion)
	}
	if err != nil {
		return
	}
	switch msg.Kind {
	case REQ, SIDRReq:
		m.onRequest(now, from, msg)
	case REP:
		m.onReply(now, from, msg)
	case SIDRRep:
		m.onLookupReply(now, from, msg)
	case RTU:
		m.onReady(from, msg)
	case MRA:
		m.onDelay(now, from, msg)
	case REJ:
		m.onReject(now, from, msg)
	case DREQ:
		m.onDisconnect(now, from, msg)
	case DREP:
		if id := m.find(from, msg); id != nil && id.state == dreqSent {
			m.finish(now, id, driver.Event{Type: driver.EventDisconnected})
		}
	}
}

// find returns the ID that a message is for, if it came from that ID's peer.
func (m *Machine) find(from netip.AddrPort, msg *Message) *ID {
	id := m.byLocal[msg.RemoteID]
	if id == nil || !sameHost(id.peer, from) || id.isLookup() != (msg.Kind == SIDRRep) ||
		id.state != reqSent && id.remoteID != msg.LocalID {
		return nil
	}
	return id
}

// sameHost ignores UDP ports, since a NIC varies its source port.
func sameHost(a, b netip.AddrPort) bool { return a.Addr().WithZone("") == b.Addr().WithZone("") }

func (id *ID) path() verbs.AHAttr {
	path := verbs.AHAttr{Port: 1, GID: verbs.GIDFromAddr(id.peer.Addr()), HopLimit: hopLimit, TrafficClass: id.trafficClass}
	if id.peer.Port() != RoCEPort {
		path.UDPPort = id.peer.Port()
	}
	return path
}

// ownTimeout returns the ACK timeout of this side's QP, given the request.
func ownTimeout(req *Message) uint8 {
	switch {
	case req.EEContext == endlessTimeout:
		return 0
	case req.EEContext != exactTimeout && req.Retries == allRetries && req.Timeout >= ackTimeoutCode:
		return max(req.Timeout, longTimeoutCode)
	}
	return req.Timeout
}

func peerParams(msg *Message, private []byte) driver.Params {
	return driver.Params{
		QPN: msg.QPN, SRQ: msg.SRQ != 0, InitiatorDepth: msg.InitiatorDepth, ResponderResources: msg.ResponderResources,
		Retries: msg.Retries, RNRRetries: msg.RNRRetries, PrivateData: private,
	}
}

// ownMessage returns a REQ or a REP with the fields that both have.
func (m *Machine) ownMessage(kind Kind, id *ID, p driver.Params) *Message {
	id.qpn = p.QPN
	id.keepAlive = p.KeepAlive
	msg := &Message{
		Kind: kind, GUID: m.port.GUID, QPN: p.QPN, PSN: id.attr.RecvPSN, RNRRetries: p.RNRRetries,
		InitiatorDepth: p.InitiatorDepth, ResponderResources: p.ResponderResources,
	}
	if p.SRQ {
		msg.SRQ = 1
	}
	return msg
}

// usableQPN excludes QP0, QP1 and the multicast number.
func usableQPN(qpn uint32) bool { return qpn > 1 && qpn < verbs.MulticastQPN }

func checkData(data []byte, limit int) error {
	if len(data) > limit {
		return fmt.Errorf("%w: the private data has %d bytes, and the limit is %d", driver.ErrInvalid, len(data), limit)
	}
	return nil
}
