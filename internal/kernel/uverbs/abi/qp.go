package abi

import "structs"

// Values of QPType.
const (
	QPTRC     = 2
	QPTUC     = 3
	QPTUD     = 4
	QPTXRCIni = 9
	QPTXRCTgt = 10
)

// SendWRSize is the size of struct ib_uverbs_send_wr, the least that [PostSend.WQESize] may be.
const SendWRSize = 56

// CreateQP is struct ib_uverbs_create_qp. For an XRC target, PDHandle is the handle of the domain.
type CreateQP struct {
	_             structs.HostLayout `c:"ib_uverbs_create_qp"`
	Response      uint64
	UserHandle    uint64
	PDHandle      uint32
	SendCQHandle  uint32
	RecvCQHandle  uint32
	SRQHandle     uint32
	MaxSendWR     uint32
	MaxRecvWR     uint32
	MaxSendSGE    uint32
	MaxRecvSGE    uint32
	MaxInlineData uint32
	SQSigAll      uint8
	QPType        uint8
	IsSRQ         uint8
	_             uint8
}

// CreateQPResp is struct ib_uverbs_create_qp_resp.
type CreateQPResp struct {
	_             structs.HostLayout `c:"ib_uverbs_create_qp_resp"`
	QPHandle      uint32
	QPN           uint32
	MaxSendWR     uint32
	MaxRecvWR     uint32
	MaxSendSGE    uint32
	MaxRecvSGE    uint32
	MaxInlineData uint32
	_             uint32
}

// ExCreateQP is struct ib_uverbs_ex_create_qp.
type ExCreateQP struct {
	_               structs.HostLayout `c:"ib_uverbs_ex_create_qp"`
	UserHandle      uint64
	PDHandle        uint32
	SendCQHandle    uint32
	RecvCQHandle    uint32
	SRQHandle       uint32
	MaxSendWR       uint32
	MaxRecvWR       uint32
	MaxSendSGE      uint32
	MaxRecvSGE      uint32
	MaxInlineData   uint32
	SQSigAll        uint8
	QPType          uint8
	IsSRQ           uint8
	_               uint8
	CompMask        uint32
	CreateFlags     uint32
	RWQIndTblHandle uint32
	SourceQPN       uint32
}

// ExCreateQPResp is struct ib_uverbs_ex_create_qp_resp.
type ExCreateQPResp struct {
	_              structs.HostLayout `c:"ib_uverbs_ex_create_qp_resp"`
	Base           CreateQPResp
	CompMask       uint32
	ResponseLength uint32
}

// OpenQP is struct ib_uverbs_open_qp. PDHandle is the handle of the XRC domain.
type OpenQP struct {
	_          structs.HostLayout `c:"ib_uverbs_open_qp"`
	Response   uint64
	UserHandle uint64
	PDHandle   uint32
	QPN        uint32
	QPType     uint8
	_          [7]byte
}

// QPDest is struct ib_uverbs_qp_dest.
type QPDest struct {
	_            structs.HostLayout `c:"ib_uverbs_qp_dest"`
	DGID         [16]byte
	FlowLabel    uint32
	DLID         uint16
	_            uint16
	SGIDIndex    uint8
	HopLimit     uint8
	TrafficClass uint8
	SL           uint8
	SrcPathBits  uint8
	StaticRate   uint8
	IsGlobal     uint8
	PortNum      uint8
}

// QueryQP is struct ib_uverbs_query_qp.
type QueryQP struct {
	_        structs.HostLayout `c:"ib_uverbs_query_qp"`
	Response uint64
	QPHandle uint32
	AttrMask uint32
}

// QueryQPResp is struct ib_uverbs_query_qp_resp.
type QueryQPResp struct {
	_               structs.HostLayout `c:"ib_uverbs_query_qp_resp"`
	Dest            QPDest
	AltDest         QPDest
	MaxSendWR       uint32
	MaxRecvWR       uint32
	MaxSendSGE      uint32
	MaxRecvSGE      uint32
	MaxInlineData   uint32
	Qkey            uint32
	RQPSN           uint32
	SQPSN           uint32
	DestQPNum       uint32
	QPAccessFlags   uint32
	PkeyIndex       uint16
	AltPkeyIndex    uint16
	QPState         uint8
	CurQPState      uint8
	PathMTU         uint8
	PathMigState    uint8
	SQDraining      uint8
	MaxRdAtomic     uint8
	MaxDestRdAtomic uint8
	MinRNRTimer     uint8
	PortNum         uint8
	Timeout         uint8
	RetryCnt        uint8
	RNRRetry        uint8
	AltPortNum      uint8
	AltTimeout      uint8
	SQSigAll        uint8
	_               [5]byte
}

// ModifyQP is struct ib_uverbs_modify_qp.
type ModifyQP struct {
	_                structs.HostLayout `c:"ib_uverbs_modify_qp"`
	Dest             QPDest
	AltDest          QPDest
	QPHandle         uint32
	AttrMask         uint32
	Qkey             uint32
	RQPSN            uint32
	SQPSN            uint32
	DestQPNum        uint32
	QPAccessFlags    uint32
	PkeyIndex        uint16
	AltPkeyIndex     uint16
	QPState          uint8
	CurQPState       uint8
	PathMTU          uint8
	PathMigState     uint8
	EnSQDAsyncNotify uint8
	MaxRdAtomic      uint8
	MaxDestRdAtomic  uint8
	MinRNRTimer      uint8
	PortNum          uint8
	Timeout          uint8
	RetryCnt         uint8
	RNRRetry         uint8
	AltPortNum       uint8
	AltTimeout       uint8
	_                [2]byte
}

// ExModifyQP is struct ib_uverbs_ex_modify_qp.
type ExModifyQP struct {
	_         structs.HostLayout `c:"ib_uverbs_ex_modify_qp"`
	Base      ModifyQP
	RateLimit uint32
	_         uint32
}

// ExModifyQPResp is struct ib_uverbs_ex_modify_qp_resp.
type ExModifyQPResp struct {
	_              structs.HostLayout `c:"ib_uverbs_ex_modify_qp_resp"`
	CompMask       uint32
	ResponseLength uint32
}

// DestroyQP is struct ib_uverbs_destroy_qp.
type DestroyQP struct {
	_        structs.HostLayout `c:"ib_uverbs_destroy_qp"`
	Response uint64
	QPHandle uint32
	_        uint32
}

// DestroyQPResp is struct ib_uverbs_destroy_qp_resp.
type DestroyQPResp struct {
	_              structs.HostLayout `c:"ib_uverbs_destroy_qp_resp"`
	EventsReported uint32
}

// PostSend is struct ib_uverbs_post_send. With no requests it is a doorbell.
type PostSend struct {
	_        structs.HostLayout `c:"ib_uverbs_post_send"`
	Response uint64
	QPHandle uint32
	WRCount  uint32
	SGECount uint32
	WQESize  uint32
}

// PostSendResp is struct ib_uverbs_post_send_resp.
type PostSendResp struct {
	_     structs.HostLayout `c:"ib_uverbs_post_send_resp"`
	BadWR uint32
}
