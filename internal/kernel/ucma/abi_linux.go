package ucma

import (
	"structs"

	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
)

// What follows is from rdma/rdma_user_cm.h, ABI version 4.

// The commands.
const (
	cmdCreateID     = 0
	cmdDestroyID    = 1
	cmdResolveRoute = 4
	cmdConnect      = 6
	cmdListen       = 7
	cmdAccept       = 8
	cmdReject       = 9
	cmdDisconnect   = 10
	cmdInitQPAttr   = 11
	cmdGetEvent     = 12
	cmdSetOption    = 14
	cmdMigrateID    = 18
	cmdQuery        = 19
	cmdBind         = 20
	cmdResolveAddr  = 21
	cmdJoin         = 22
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
)

// The options of an ID.
const (
	optionTOS        = 0
	optionReuseAddr  = 1
	optionAFOnly     = 2
	optionACKTimeout = 3
)

const (
	portSpaceBase  = 0x0100 // plus the protocol
	maxPrivateData = 256
	joinSendOnly   = 1
)

type sockaddr [128]byte

type cmdHdr struct {
	_       structs.HostLayout `c:"rdma_ucm_cmd_hdr"`
	Cmd     uint32
	In, Out uint16
}

type createID struct {
	_        structs.HostLayout `c:"rdma_ucm_create_id"`
	UID      uint64
	Response uint64
	PS       uint16
	QPType   uint8
	_        [5]byte
}

type destroyID struct {
	_        structs.HostLayout `c:"rdma_ucm_destroy_id"`
	Response uint64
	ID       uint32
	_        uint32
}

type migrateID struct {
	_        structs.HostLayout `c:"rdma_ucm_migrate_id"`
	Response uint64
	ID, FD   uint32
}

type bind struct {
	_        structs.HostLayout `c:"rdma_ucm_bind"`
	ID       uint32
	AddrSize uint16
	_        uint16
	Addr     sockaddr
}

type resolveAddr struct {
	_                structs.HostLayout `c:"rdma_ucm_resolve_addr"`
	ID, TimeoutMS    uint32
	SrcSize, DstSize uint16
	_                uint32
	SrcAddr, DstAddr sockaddr
}

type resolveRoute struct {
	_             structs.HostLayout `c:"rdma_ucm_resolve_route"`
	ID, TimeoutMS uint32
}

type query struct {
	_          structs.HostLayout `c:"rdma_ucm_query"`
	Response   uint64
	ID, Option uint32
}

type queryAddrResp struct {
	_                structs.HostLayout `c:"rdma_ucm_query_addr_resp"`
	NodeGUID         [8]byte            // big-endian
	PortNum          uint8
	_                [7]byte
	SrcAddr, DstAddr sockaddr
	IBDevIndex       uint32
	_                uint32
}

type connParam struct {
	_                                  structs.HostLayout `c:"rdma_ucm_conn_param"`
	QPNum, QKey                        uint32
	PrivateData                        [maxPrivateData]byte
	PrivateDataLen, SRQ                uint8
	ResponderResources, InitiatorDepth uint8
	FlowControl                        uint8
	RetryCount, RNRRetryCount          uint8
	Valid                              uint8
}

type udParam struct {
	_              structs.HostLayout `c:"rdma_ucm_ud_param"`
	QPNum, QKey    uint32
	AHAttr         abi.AHAttr
	PrivateData    [maxPrivateData]byte
	PrivateDataLen uint8
	_              [7]byte
}

type connect struct {
	_         structs.HostLayout `c:"rdma_ucm_connect"`
	ConnParam connParam
	ID        uint32
	_         [3]uint32
}

type listen struct {
	_           structs.HostLayout `c:"rdma_ucm_listen"`
	ID, Backlog uint32
}

type accept struct {
	_         structs.HostLayout `c:"rdma_ucm_accept"`
	UID       uint64
	ConnParam connParam
	ID        uint32
	_         [3]uint32
}

type reject struct {
	_              structs.HostLayout `c:"rdma_ucm_reject"`
	ID             uint32
	PrivateDataLen uint8
	_              [3]byte
	PrivateData    [maxPrivateData]byte
}

type disconnect struct {
	_  structs.HostLayout `c:"rdma_ucm_disconnect"`
	ID uint32
}

type initQPAttr struct {
	_           structs.HostLayout `c:"rdma_ucm_init_qp_attr"`
	Response    uint64
	ID, QPState uint32
}

type qpAttr struct {
	_                       structs.HostLayout `c:"ib_uverbs_qp_attr"`
	QPAttrMask              uint32
	_                       [2]uint32
	PathMTU                 uint32
	_                       [2]uint32
	RQPSN, SQPSN, DestQPNum uint32
	_                       uint32
	AHAttr                  abi.AHAttr
	_                       abi.AHAttr
	_                       [5]uint32
	PKeyIndex               uint16
	_                       [7]byte
	PortNum, Timeout        uint8
	RetryCnt, RNRRetry      uint8
	_                       [7]byte
}

type joinMcast struct {
	_                   structs.HostLayout `c:"rdma_ucm_join_mcast"`
	Response, UID       uint64
	ID                  uint32
	AddrSize, JoinFlags uint16
	Addr                sockaddr
}

type getEvent struct {
	_        structs.HostLayout `c:"rdma_ucm_get_event"`
	Response uint64
}

type eventResp struct {
	_         structs.HostLayout `c:"rdma_ucm_event_resp"`
	UID       uint64
	ID, Event uint32
	Status    int32
	UD        udParam `c:"param.ud"` // or, in the same place, the shorter connParam
	_         [3]uint32
}

type setOption struct {
	_                          structs.HostLayout `c:"rdma_ucm_set_option"`
	Optval                     uint64
	ID, Level, Optname, Optlen uint32
}
