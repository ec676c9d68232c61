package cm

import "github.com/verbena/verbena/cm/driver"

// The value types that drivers share.
type (
	// Params is what one side says of itself in a request or a reply.
	Params = driver.Params
	// Reason says why a connection was rejected.
	Reason = driver.Reason
	// Protocol is a space of 65,536 ports.
	Protocol = driver.Protocol
	// ServiceID names a service in a request: a prefix, a protocol and a port.
	ServiceID = driver.ServiceID
	// IPHeader is the private data of a request, as it is on the wire. This
	// package adds and removes it by itself.
	IPHeader = driver.IPHeader
	// Layout is the byte order of an IPHeader's first word.
	Layout = driver.Layout
)

// The most private data that each message carries, in bytes. It arrives padded
// with zeros to that length.
const (
	MaxRequestData     = driver.MaxRequestData
	MaxReplyData       = driver.MaxReplyData
	MaxRejectData      = driver.MaxRejectData
	MaxLookupData      = driver.MaxLookupData
	MaxLookupReplyData = driver.MaxLookupReplyData
)

// QKey is the Q_Key that a UD QP needs in order to be looked up.
const QKey = driver.QKey

// The protocols. They only name a space of ports: no TCP or UDP port is taken,
// except on iWARP.
const (
	ProtocolTCP  = driver.ProtocolTCP  // connections
	ProtocolUDP  = driver.ProtocolUDP  // lookups
	ProtocolIBAL = driver.ProtocolIBAL // connections, in the space of Windows' IBAL
)

// The prefix of all service IDs that have an IP port, and port 0 of each protocol.
const (
	ServicePrefix   = driver.ServicePrefix
	ServiceBaseTCP  = driver.ServiceBaseTCP
	ServiceBaseUDP  = driver.ServiceBaseUDP
	ServiceBaseIBAL = driver.ServiceBaseIBAL
)

// The layouts of an IPHeader, and its length.
const (
	LayoutStandard = driver.LayoutStandard
	LayoutIBAL     = driver.LayoutIBAL
	IPHeaderLen    = driver.IPHeaderLen
)

// The reasons that programs meet most.
const (
	ReasonNoQP             = driver.ReasonNoQP
	ReasonNoResources      = driver.ReasonNoResources
	ReasonTimeout          = driver.ReasonTimeout
	ReasonUnsupported      = driver.ReasonUnsupported
	ReasonInvalidCommID    = driver.ReasonInvalidCommID
	ReasonNoListener       = driver.ReasonNoListener
	ReasonInvalidTransport = driver.ReasonInvalidTransport
	ReasonStale            = driver.ReasonStale
	ReasonInvalidGID       = driver.ReasonInvalidGID
	ReasonInvalidMTU       = driver.ReasonInvalidMTU
	ReasonConsumer         = driver.ReasonConsumer
	ReasonClassVersion     = driver.ReasonClassVersion
)
