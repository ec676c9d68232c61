package abi

import "structs"

// CreateCompChannel is struct ib_uverbs_create_comp_channel.
type CreateCompChannel struct {
	_        structs.HostLayout `c:"ib_uverbs_create_comp_channel"`
	Response uint64
}

// CreateCompChannelResp is struct ib_uverbs_create_comp_channel_resp.
type CreateCompChannelResp struct {
	_  structs.HostLayout `c:"ib_uverbs_create_comp_channel_resp"`
	FD uint32
}

// CreateCQ is struct ib_uverbs_create_cq.
type CreateCQ struct {
	_           structs.HostLayout `c:"ib_uverbs_create_cq"`
	Response    uint64
	UserHandle  uint64
	CQE         uint32
	CompVector  uint32
	CompChannel int32
	_           uint32
}

// CreateCQResp is struct ib_uverbs_create_cq_resp.
type CreateCQResp struct {
	_        structs.HostLayout `c:"ib_uverbs_create_cq_resp"`
	CQHandle uint32
	CQE      uint32
}

// ExCreateCQ is struct ib_uverbs_ex_create_cq.
type ExCreateCQ struct {
	_           structs.HostLayout `c:"ib_uverbs_ex_create_cq"`
	UserHandle  uint64
	CQE         uint32
	CompVector  uint32
	CompChannel int32
	CompMask    uint32
	Flags       uint32
	_           uint32
}

// ExCreateCQResp is struct ib_uverbs_ex_create_cq_resp.
type ExCreateCQResp struct {
	_              structs.HostLayout `c:"ib_uverbs_ex_create_cq_resp"`
	Base           CreateCQResp
	CompMask       uint32
	ResponseLength uint32
}

// ResizeCQ is struct ib_uverbs_resize_cq.
type ResizeCQ struct {
	_        structs.HostLayout `c:"ib_uverbs_resize_cq"`
	Response uint64
	CQHandle uint32
	CQE      uint32
}

// ResizeCQResp is struct ib_uverbs_resize_cq_resp.
type ResizeCQResp struct {
	_   structs.HostLayout `c:"ib_uverbs_resize_cq_resp"`
	CQE uint32
	_   uint32
}

// ReqNotifyCQ is struct ib_uverbs_req_notify_cq.
type ReqNotifyCQ struct {
	_             structs.HostLayout `c:"ib_uverbs_req_notify_cq"`
	CQHandle      uint32
	SolicitedOnly uint32
}

// DestroyCQ is struct ib_uverbs_destroy_cq.
type DestroyCQ struct {
	_        structs.HostLayout `c:"ib_uverbs_destroy_cq"`
	Response uint64
	CQHandle uint32
	_        uint32
}

// DestroyCQResp is struct ib_uverbs_destroy_cq_resp.
type DestroyCQResp struct {
	_                   structs.HostLayout `c:"ib_uverbs_destroy_cq_resp"`
	CompEventsReported  uint32
	AsyncEventsReported uint32
}

// WC is struct ib_uverbs_wc. Ex is big-endian immediate data, or the invalidated key in host order.
type WC struct {
	_            structs.HostLayout `c:"ib_uverbs_wc"`
	WRID         uint64
	Status       uint32
	Opcode       uint32
	VendorErr    uint32
	ByteLen      uint32
	Ex           uint32
	QPNum        uint32
	SrcQP        uint32
	WCFlags      uint32
	PkeyIndex    uint16
	SLID         uint16
	SL           uint8
	DLIDPathBits uint8
	PortNum      uint8
	_            uint8
}
