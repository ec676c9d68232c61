//go:build linux

package rdmacm

import "unsafe"

// What follows is from rdma/rdma_user_cm.h, ABI version 4. No struct has a pointer
// or hidden padding.

// The commands. Those for AF_IB are left out: librdmacm tries one as it starts, and
// when that fails keeps to these.
const (
	cmdCreateID     = 0
	cmdDestroyID    = 1
	cmdBindIP       = 2
	cmdResolveIP    = 3
	cmdResolveRoute = 4
	cmdQueryRoute   = 5
	cmdConnect      = 6
	cmdListen       = 7
	cmdAccept       = 8
	cmdReject       = 9
	cmdDisconnect   = 10
	cmdInitQPAttr   = 11
	cmdGetEvent     = 12
	cmdSetOption    = 14
	cmdNotify       = 15
	cmdJoinIP       = 16
	cmdLeave        = 17
	cmdMigrateID    = 18
	cmdWriteEvent   = 24
)

// The events.
const (
	eventAddrResolved    = 0
	eventAddrError       = 1
	eventRouteResolved   = 2
	eventRouteError      = 3
	eventConnectRequest  = 4
	eventConnectResponse = 5
	eventConnectError    = 6
	eventUnreachable     = 7
	eventRejected        = 8
	eventEstablished     = 9
	eventDisconnected    = 10
	eventDeviceRemoval   = 11
	eventJoined          = 12
	eventJoinError       = 13
	eventAddrChange      = 14
	eventTimeWaitExit    = 15
	eventUser            = 18
	eventInternal        = 19
)

// The levels of options, and the options of levelID.
const (
	levelID = 0
	levelIB = 1

	optionTOS        = 0
	optionReuseAddr  = 1
	optionAFOnly     = 2
	optionACKTimeout = 3
)

// The port spaces.
const (
	spaceIPoIB = 0x0002
	spaceTCP   = 0x0106
	spaceUDP   = 0x0111
	spaceIB    = 0x013f
)

const maxPrivateData = 256

// sockaddr is a struct sockaddr_in6, or begins with a struct sockaddr_in.
type sockaddr [28]byte

type header struct {
	Cmd     uint32
	In, Out uint16
}

type createCmd struct {
	UID, Response uint64
	Space         uint16
	QPType        uint8
	_             [5]byte
}

// idCmd names an ID or a membership, and has a response. Arg is the QP's state for
// cmdInitQPAttr, and the old channel for cmdMigrateID.
type idCmd struct {
	Response uint64
	ID, Arg  uint32
}

// shortCmd names an ID, and has no response. Arg is a timeout, a backlog or a QP's event.
type shortCmd struct{ ID, Arg uint32 }

type bindCmd struct {
	_    uint64
	Addr sockaddr
	ID   uint32
}

type resolveCmd struct {
	Source, Destination sockaddr
	ID, TimeoutMS       uint32
}

type connParam struct {
	QPN, QKey                          uint32
	PrivateData                        [maxPrivateData]byte
	PrivateDataLen, SRQ                uint8
	ResponderResources, InitiatorDepth uint8
	FlowControl                        uint8
	Retries, RNRRetries                uint8
	Valid                              uint8
}

// A newer connectCmd and acceptCmd go on with a vendor's options, which no device has here.
type connectCmd struct {
	Param connParam
	ID, _ uint32
}

type acceptCmd struct {
	UID   uint64
	Param connParam
	ID, _ uint32
}

type rejectCmd struct {
	ID                     uint32
	PrivateDataLen, Reason uint8
	_                      [2]byte
	PrivateData            [maxPrivateData]byte
}

type joinCmd struct {
	Response, UID uint64
	Addr          sockaddr
	ID            uint32
}

type optionCmd struct {
	Value                uint64
	ID, Level, Name, Len uint32
}

type writeEventCmd struct {
	ID, _  uint32
	Event  uint32
	Status int32
	Arg    uint64
}

type ahAttr struct {
	GID                                    [16]byte
	FlowLabel                              uint32
	GIDIndex, HopLimit, TrafficClass, _    uint8
	LID                                    uint16
	ServiceLevel, PathBits, Rate, IsGlobal uint8
	Port, _                                uint8
}

type udParam struct {
	QPN, QKey      uint32
	Path           ahAttr
	PrivateData    [maxPrivateData]byte
	PrivateDataLen uint8
	_              [7]byte
}

type eventResp struct {
	UID       uint64
	ID, Event uint32
	Status    int32
	UD        udParam // or, in the same place, a connParam or a program's own 8 bytes
	_         [3]uint32
}

// oldEventSize is that of an eventResp before Linux 5.8, on a 32-bit machine.
const oldEventSize = unsafe.Offsetof(eventResp{}.UD) + unsafe.Sizeof(udParam{})

// conn returns the other member of the union, which is shorter and as aligned.
func (e *eventResp) conn() *connParam { return (*connParam)(unsafe.Pointer(&e.UD)) }

type pathRecord struct {
	RemoteGID, LocalGID             [16]byte
	RemoteLID, LocalLID             [2]byte // big-endian
	_                               uint32
	FlowLabel                       [4]byte // big-endian
	Reversible, MTU                 uint32
	PKey                            [2]byte // big-endian
	HopLimit, TrafficClass          uint8
	Paths, ServiceLevel             uint8
	MTUSelector, RateSelector, Rate uint8
	LifetimeSelector, Lifetime, _   uint8
}

type routeResp struct {
	NodeGUID            [8]byte // big-endian
	Path, _             pathRecord
	Source, Destination sockaddr
	Paths               uint32
	Port                uint8
	_                   [3]byte
	DeviceIndex, _      uint32
}

type qpAttrResp struct {
	Mask, State, _, MTU, _, QKey        uint32
	RecvPSN, SendPSN, RemoteQPN, Access uint32
	Path, _                             ahAttr
	_                                   [5]uint32
	PKeyIndex, _                        uint16
	_                                   [2]byte
	InitiatorDepth, ResponderResources  uint8
	RNRTimer, Port, Timeout             uint8
	Retries, RNRRetries                 uint8
	_                                   [7]byte
}

// bytesOf views one of these structs, or a number.
func bytesOf[T any](v *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }
