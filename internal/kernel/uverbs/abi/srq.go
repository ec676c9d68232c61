package abi

import "structs"

// Values of [CreateXSRQ.SRQType].
const (
	SRQTBasic = iota
	SRQTXRC
)

// CreateSRQ is struct ib_uverbs_create_srq.
type CreateSRQ struct {
	_          structs.HostLayout `c:"ib_uverbs_create_srq"`
	Response   uint64
	UserHandle uint64
	PDHandle   uint32
	MaxWR      uint32
	MaxSGE     uint32
	SRQLimit   uint32
}

// CreateXSRQ is struct ib_uverbs_create_xsrq.
type CreateXSRQ struct {
	_          structs.HostLayout `c:"ib_uverbs_create_xsrq"`
	Response   uint64
	UserHandle uint64
	SRQType    uint32
	PDHandle   uint32
	MaxWR      uint32
	MaxSGE     uint32
	SRQLimit   uint32
	MaxNumTags uint32
	XRCDHandle uint32
	CQHandle   uint32
}

// CreateSRQResp is struct ib_uverbs_create_srq_resp.
type CreateSRQResp struct {
	_         structs.HostLayout `c:"ib_uverbs_create_srq_resp"`
	SRQHandle uint32
	MaxWR     uint32
	MaxSGE    uint32
	SRQN      uint32
}

// ModifySRQ is struct ib_uverbs_modify_srq.
type ModifySRQ struct {
	_         structs.HostLayout `c:"ib_uverbs_modify_srq"`
	SRQHandle uint32
	AttrMask  uint32
	MaxWR     uint32
	SRQLimit  uint32
}

// QuerySRQ is struct ib_uverbs_query_srq.
type QuerySRQ struct {
	_         structs.HostLayout `c:"ib_uverbs_query_srq"`
	Response  uint64
	SRQHandle uint32
	_         uint32
}

// QuerySRQResp is struct ib_uverbs_query_srq_resp.
type QuerySRQResp struct {
	_        structs.HostLayout `c:"ib_uverbs_query_srq_resp"`
	MaxWR    uint32
	MaxSGE   uint32
	SRQLimit uint32
	_        uint32
}

// DestroySRQ is struct ib_uverbs_destroy_srq.
type DestroySRQ struct {
	_         structs.HostLayout `c:"ib_uverbs_destroy_srq"`
	Response  uint64
	SRQHandle uint32
	_         uint32
}

// DestroySRQResp is struct ib_uverbs_destroy_srq_resp.
type DestroySRQResp struct {
	_              structs.HostLayout `c:"ib_uverbs_destroy_srq_resp"`
	EventsReported uint32
}
