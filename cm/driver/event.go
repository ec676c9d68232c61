package driver

import (
	"fmt"

	"github.com/verbena/verbena/internal/names"
	verbs "github.com/verbena/verbena/verbs/driver"
)

// Event is something that happened to an ID.
type Event struct {
	_    struct{}
	Type EventType
	// Request is the new ID of an EventRequest, which the caller closes.
	Request ID
	// Peer is what the other side sent in a request or a reply. A rejection has
	// only PrivateData.
	Peer Params
	// Attr is what the local QP needs after a request or a reply: Path, MTU,
	// RemoteQPN, RecvPSN, SendPSN, Timeout, Retries and RNRRetries. The reply to
	// a lookup has Path, RemoteQPN and QKey, and its request has nothing.
	Attr verbs.QPAttr
	// Reason is that of an EventRejected.
	Reason Reason
}

// EventType says what happened. Callers skip the types that they do not know.
type EventType uint8

// The events. EventRejected, EventUnreachable and EventDisconnected are final.
const (
	EventRequest      EventType = 1
	EventReply        EventType = 2
	EventEstablished  EventType = 3
	EventRejected     EventType = 4
	EventUnreachable  EventType = 5 // the retries ran out
	EventDisconnected EventType = 6
	// EventAddrChange says that the ID's local address is no longer on the interface
	// that it had (since 1.1). Any ID may get it, and goes on as well as it can.
	EventAddrChange EventType = 7
)

var eventNames = map[EventType]string{
	EventRequest: "Request", EventReply: "Reply", EventEstablished: "Established",
	EventRejected: "Rejected", EventUnreachable: "Unreachable", EventDisconnected: "Disconnected",
	EventAddrChange: "AddrChange",
}

func (t EventType) String() string { return names.Of(t, "EventType", eventNames) }

// Reason says why a connection was rejected. Its values are those of the REJ
// message (InfiniBand specification, 12.6.7.2).
type Reason uint16

// The reasons that programs meet most.
const (
	ReasonNoQP             Reason = 1
	ReasonNoResources      Reason = 3
	ReasonTimeout          Reason = 4
	ReasonUnsupported      Reason = 5
	ReasonInvalidCommID    Reason = 6
	ReasonNoListener       Reason = 8 // "invalid service ID"
	ReasonInvalidTransport Reason = 9
	ReasonStale            Reason = 10
	ReasonInvalidGID       Reason = 12
	ReasonInvalidMTU       Reason = 26
	ReasonConsumer         Reason = 28
	ReasonClassVersion     Reason = 31
)

var reasonTexts = [...]string{
	1:  "the peer has no QP free",
	2:  "the peer has no EE context free",
	3:  "the peer is out of resources",
	4:  "the peer gave up waiting",
	5:  "the peer does not support the request",
	6:  "the peer does not know the connection",
	7:  "the peer does not know the communication instance",
	8:  "nothing listens on that port",
	9:  "the service has another transport type",
	10: "the peer has a stale connection to this QP",
	11: "the reliable datagram channel does not exist",
	12: "the peer refuses the path's GID",
	13: "the peer refuses the path's LID",
	14: "the peer refuses the path's service level",
	15: "the peer refuses the path's traffic class",
	16: "the peer refuses the path's hop limit",
	17: "the peer refuses the path's packet rate",
	18: "the peer refuses the alternate path's GID",
	19: "the peer refuses the alternate path's LID",
	20: "the peer refuses the alternate path's service level",
	21: "the peer refuses the alternate path's traffic class",
	22: "the peer refuses the alternate path's hop limit",
	23: "the peer refuses the alternate path's packet rate",
	24: "the service and its connection manager are at another port",
	25: "the service is at another port",
	26: "the peer cannot carry the path's MTU",
	27: "the peer offers too few responder resources",
	28: "the peer's program rejected it",
	29: "the peer refuses the RNR retry count",
	30: "the communication ID is in use",
	31: "the peer speaks another version of the protocol",
	32: "the peer refuses the path's flow label",
	33: "the peer refuses the alternate path's flow label",
	35: "the peer does not support the vendor's option",
}

// String gives the reason in words, and its number.
func (r Reason) String() string {
	if int(r) < len(reasonTexts) && reasonTexts[r] != "" {
		return fmt.Sprintf("%s (reason %d)", reasonTexts[r], uint16(r))
	}
	return fmt.Sprintf("reason %d", uint16(r))
}

// LookupReason returns the Reason that stands for the status of a failed
// SIDR_REP message.
func LookupReason(status uint8) Reason {
	switch status {
	case 1:
		return ReasonNoListener
	case 2:
		return ReasonConsumer
	case 3:
		return ReasonNoQP
	case 5:
		return ReasonClassVersion
	}
	return ReasonUnsupported
}
