package abi

import "structs"

// GlobalRoute is struct ib_uverbs_global_route.
type GlobalRoute struct {
	_            structs.HostLayout `c:"ib_uverbs_global_route"`
	DGID         [16]byte
	FlowLabel    uint32
	SGIDIndex    uint8
	HopLimit     uint8
	TrafficClass uint8
	_            uint8
}

// AHAttr is struct ib_uverbs_ah_attr.
type AHAttr struct {
	_           structs.HostLayout `c:"ib_uverbs_ah_attr"`
	GRH         GlobalRoute
	DLID        uint16
	SL          uint8
	SrcPathBits uint8
	StaticRate  uint8
	IsGlobal    uint8
	PortNum     uint8
	_           uint8
}

// CreateAH is struct ib_uverbs_create_ah.
type CreateAH struct {
	_          structs.HostLayout `c:"ib_uverbs_create_ah"`
	Response   uint64
	UserHandle uint64
	PDHandle   uint32
	_          uint32
	Attr       AHAttr
}

// CreateAHResp is struct ib_uverbs_create_ah_resp.
type CreateAHResp struct {
	_        structs.HostLayout `c:"ib_uverbs_create_ah_resp"`
	AHHandle uint32
}

// DestroyAH is struct ib_uverbs_destroy_ah.
type DestroyAH struct {
	_        structs.HostLayout `c:"ib_uverbs_destroy_ah"`
	AHHandle uint32
}

// AttachMcast is struct ib_uverbs_attach_mcast.
type AttachMcast struct {
	_        structs.HostLayout `c:"ib_uverbs_attach_mcast"`
	GID      [16]byte
	QPHandle uint32
	MLID     uint16
	_        uint16
}

// DetachMcast is struct ib_uverbs_detach_mcast.
type DetachMcast struct {
	_        structs.HostLayout `c:"ib_uverbs_detach_mcast"`
	GID      [16]byte
	QPHandle uint32
	MLID     uint16
	_        uint16
}
