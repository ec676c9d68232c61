package driver

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/google/uuid"

	"github.com/verbena/verbena/iface"
	verbs "github.com/verbena/verbena/verbs/driver"
)

// Def is the connection management interface, major version 1. Version 1.1 adds
// Bind, Join, [EventAddrChange], [ProtocolIB], and the fields that say so.
var Def = iface.Define[Table](uuid.MustParse("b3f1d7c2-5e48-4a9b-9c61-2f0e8d74a5b9"), "cm", iface.V(1, 1)).WithAdapter(limitToVersion)

// Errors of the table wrap one of these, errors.ErrUnsupported or
// iface.ErrRemoved.
var (
	ErrInvalid = verbs.ErrInvalid // an argument is wrong, or wrong in this state
	ErrLimit   = verbs.ErrLimit   // the device or the process has no room

	// ErrAddrInUse means that another ID has the port.
	ErrAddrInUse = errors.New("address already in use")
	// ErrNoRoute means that this device does not have the local address, or is
	// not the one that leads to the remote address. Another device may be.
	ErrNoRoute = errors.New("no RDMA device for the address")
	// ErrUnreachable means that the peer did not answer.
	ErrUnreachable = errors.New("the peer does not answer")
)

// Table is connection management. Only Resolve, Join and NextEvent wait for a peer.
type Table struct {
	_ struct{}

	// Listen returns an ID whose events are requests.
	Listen func(config ListenConfig) (ID, error) `since:"1.0"`
	// Resolve finds the way to a remote address, and returns an ID for Connect.
	// Since 1.1 an ID for datagrams may name a multicast group, to learn the local
	// address that leads there. That ID cannot connect.
	Resolve func(ctx context.Context, config RouteConfig) (ID, error) `since:"1.0"`

	// Connect sends a request. EventReply, EventRejected or EventUnreachable follows.
	Connect func(id verbs.Handle, params Params) error `since:"1.0"`
	// Establish confirms a reply, once the QP is ready.
	Establish func(id verbs.Handle) error `since:"1.0"`
	// Accept replies to a request. Unless that is a lookup, EventEstablished,
	// EventRejected, EventUnreachable or EventDisconnected follows.
	Accept func(id verbs.Handle, params Params) error `since:"1.0"`
	// Reject refuses a request or a reply, with ReasonConsumer.
	Reject func(id verbs.Handle, privateData []byte) error `since:"1.0"`
	// Disconnect ends a connection; EventDisconnected follows, whether or not the
	// peer answers. It is also called after that event, and then answers the
	// peer, if the driver has not done so.
	Disconnect func(id verbs.Handle) error `since:"1.0"`

	// NextEvent waits for the ID's next event, or returns ctx.Err().
	NextEvent func(ctx context.Context, id verbs.Handle) (Event, error) `since:"1.0"`
	// Close frees an ID, and rejects or disconnects what is under way. Closing a
	// listener rejects the requests that NextEvent has not returned, and leaves
	// the others alone.
	Close func(id verbs.Handle) error `since:"1.0"`

	// Bind returns an ID that only holds the port which Listen would take. Requests
	// for that port are refused. It ignores config.Backlog.
	Bind func(config ListenConfig) (ID, error) `since:"1.1,optional"`
	// Join makes the device's port a member of a multicast group, until the group's
	// ID is closed. A QP receives only once it is attached too.
	Join func(ctx context.Context, config JoinConfig) (Group, error) `since:"1.1,optional"`
}

// ID is a listener, one end of a connection or lookup, a held port or a membership.
type ID struct {
	_             struct{}
	Handle        verbs.Handle
	Local, Remote netip.AddrPort // a listener has no Remote
	// Port and PKeyIndex are what the QP needs in state INIT.
	Port      uint8
	PKeyIndex uint16
	// OtherDevice marks a request that came to a wildcard listener through
	// another device of the host. The ID works all the same, for a QP of the
	// device that has the address Local.
	OtherDevice bool
	// EndsWithQP promises EventDisconnected as soon as the connection's QP fails.
	// Without it, callers look at the QP now and then.
	EndsWithQP bool
}

// ListenConfig describes a listener.
type ListenConfig struct {
	_ [0]func() // no ==, so that any field can be added
	// Local may have port 0, for any free port. The address 0.0.0.0 stands for
	// all IPv4 addresses, and :: for all addresses of both versions.
	Local    netip.AddrPort
	Protocol Protocol
	Layout   Layout
	// Backlog is how many requests may wait for NextEvent, at least 1. More are
	// dropped, so that their senders try again.
	Backlog int

	// The rest is since 1.1.

	// Type is that of this side's QPs. 0 means UD with ProtocolUDP and otherwise RC,
	// and only ProtocolIB takes another. Requests for another type are refused.
	Type verbs.QPType
	// IPv6Only keeps :: from standing for IPv4 addresses.
	IPv6Only bool
	// ReusePort lets IDs that all have it share a port, while none of them listens.
	ReusePort bool
	// AnyHostAddr has a device on loopback take every address of the host for its own,
	// though only this host reaches it. Other devices ignore it.
	AnyHostAddr bool
}

// RouteConfig describes the way to a peer.
type RouteConfig struct {
	_ [0]func() // no ==, so that any field can be added
	// Local is the zero value where the driver chooses. Its port may be 0.
	Local, Remote netip.AddrPort
	Protocol      Protocol
	Layout        Layout
	// TrafficClass is AHAttr.TrafficClass for both QPs, and Timeout is
	// QPAttr.Timeout. Each is nil where the driver chooses.
	TrafficClass, Timeout *uint8

	// These are as in ListenConfig, and since 1.1. Where AnyHostAddr counts, the
	// driver chooses the remote address as the local one.
	Type        verbs.QPType
	ReusePort   bool
	AnyHostAddr bool
}

// JoinConfig describes a membership of a multicast group.
type JoinConfig struct {
	_ [0]func() // no ==, so that any field can be added
	// Local is the zero value where the driver chooses.
	Local, Group netip.Addr
	// SendOnly spares the port the group's traffic.
	SendOnly    bool
	AnyHostAddr bool // as in ListenConfig
}

// Group is a membership of a multicast group.
type Group struct {
	_ struct{}
	// ID has the group as its Remote address.
	ID ID
	// Attr has what a send needs: Path, RemoteQPN and QKey. A QP is attached to
	// Path.GID and Path.LID.
	Attr verbs.QPAttr
}

// Params is what one side says of itself in a request or a reply.
type Params struct {
	_   struct{}
	QPN uint32
	SRQ bool // the QP has a shared receive queue
	// Reads and atomics in flight: from this side's QP, and to it.
	InitiatorDepth, ResponderResources uint8
	// Retries is for both QPs, and only a request has it. RNRRetries is for the
	// other side's QP.
	Retries, RNRRetries uint8
	// PrivateData arrives padded with zeros to the limit of its message.
	PrivateData []byte
	// KeepAlive is how long the connection may be silent before this side's
	// device probes the peer, and 0 for never. It is not sent, so it is 0 in what
	// the peer said. A driver that cannot probe ignores it.
	KeepAlive time.Duration
}

// The most private data that each message carries, in bytes.
const (
	MaxRequestData     = 56
	MaxReplyData       = 196
	MaxRejectData      = 148
	MaxLookupData      = 180
	MaxLookupReplyData = 136 // also of a rejected lookup
)

// QKey is the Q_Key of every service that is looked up by IP address. A UD QP
// needs it in order to be looked up.
const QKey = 0x01234567
