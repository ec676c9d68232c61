package abi

import "structs"

// AllocPD is struct ib_uverbs_alloc_pd.
type AllocPD struct {
	_        structs.HostLayout `c:"ib_uverbs_alloc_pd"`
	Response uint64
}

// AllocPDResp is struct ib_uverbs_alloc_pd_resp.
type AllocPDResp struct {
	_        structs.HostLayout `c:"ib_uverbs_alloc_pd_resp"`
	PDHandle uint32
}

// DeallocPD is struct ib_uverbs_dealloc_pd.
type DeallocPD struct {
	_        structs.HostLayout `c:"ib_uverbs_dealloc_pd"`
	PDHandle uint32
}

// RegMR is struct ib_uverbs_reg_mr.
type RegMR struct {
	_           structs.HostLayout `c:"ib_uverbs_reg_mr"`
	Response    uint64
	Start       uint64
	Length      uint64
	HCAVA       uint64
	PDHandle    uint32
	AccessFlags uint32
}

// RegMRResp is struct ib_uverbs_reg_mr_resp.
type RegMRResp struct {
	_        structs.HostLayout `c:"ib_uverbs_reg_mr_resp"`
	MRHandle uint32
	Lkey     uint32
	Rkey     uint32
}

// ReregMR is struct ib_uverbs_rereg_mr.
type ReregMR struct {
	_           structs.HostLayout `c:"ib_uverbs_rereg_mr"`
	Response    uint64
	MRHandle    uint32
	Flags       uint32
	Start       uint64
	Length      uint64
	HCAVA       uint64
	PDHandle    uint32
	AccessFlags uint32
}

// ReregMRResp is struct ib_uverbs_rereg_mr_resp.
type ReregMRResp struct {
	_    structs.HostLayout `c:"ib_uverbs_rereg_mr_resp"`
	Lkey uint32
	Rkey uint32
}

// DeregMR is struct ib_uverbs_dereg_mr.
type DeregMR struct {
	_        structs.HostLayout `c:"ib_uverbs_dereg_mr"`
	MRHandle uint32
}

// AllocMW is struct ib_uverbs_alloc_mw.
type AllocMW struct {
	_        structs.HostLayout `c:"ib_uverbs_alloc_mw"`
	Response uint64
	PDHandle uint32
	MWType   uint8
	_        [3]byte
}

// AllocMWResp is struct ib_uverbs_alloc_mw_resp.
type AllocMWResp struct {
	_        structs.HostLayout `c:"ib_uverbs_alloc_mw_resp"`
	MWHandle uint32
	Rkey     uint32
}

// DeallocMW is struct ib_uverbs_dealloc_mw.
type DeallocMW struct {
	_        structs.HostLayout `c:"ib_uverbs_dealloc_mw"`
	MWHandle uint32
}

// OpenXRCD is struct ib_uverbs_open_xrcd.
type OpenXRCD struct {
	_        structs.HostLayout `c:"ib_uverbs_open_xrcd"`
	Response uint64
	FD       int32
	Oflags   uint32
}

// OpenXRCDResp is struct ib_uverbs_open_xrcd_resp.
type OpenXRCDResp struct {
	_          structs.HostLayout `c:"ib_uverbs_open_xrcd_resp"`
	XRCDHandle uint32
}

// CloseXRCD is struct ib_uverbs_close_xrcd.
type CloseXRCD struct {
	_          structs.HostLayout `c:"ib_uverbs_close_xrcd"`
	XRCDHandle uint32
}
