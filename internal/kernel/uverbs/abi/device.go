package abi

import (
	"encoding/binary"
	"structs"
)

// Values of [GIDEntry.GIDType].
const (
	GIDTypeIB = iota
	GIDTypeRoCEv1
	GIDTypeRoCEv2
)

// Values of [QueryPortResp.LinkLayer].
const (
	LinkLayerUnspecified = iota
	LinkLayerInfiniBand
	LinkLayerEthernet
)

// QPFGRHRequired is the bit of [QueryPortResp.Flags] for a port that is addressed by GID.
const QPFGRHRequired = 1

// GetContext is struct ib_uverbs_get_context.
type GetContext struct {
	_        structs.HostLayout `c:"ib_uverbs_get_context"`
	Response uint64
}

// GetContextResp is struct ib_uverbs_get_context_resp.
type GetContextResp struct {
	_              structs.HostLayout `c:"ib_uverbs_get_context_resp"`
	AsyncFD        uint32
	NumCompVectors uint32
}

// QueryDevice is struct ib_uverbs_query_device.
type QueryDevice struct {
	_        structs.HostLayout `c:"ib_uverbs_query_device"`
	Response uint64
}

// QueryDeviceResp is struct ib_uverbs_query_device_resp. The GUIDs are big-endian.
type QueryDeviceResp struct {
	_                     structs.HostLayout `c:"ib_uverbs_query_device_resp"`
	FWVer                 uint64
	NodeGUID              [8]byte
	SysImageGUID          [8]byte
	MaxMRSize             uint64
	PageSizeCap           uint64
	VendorID              uint32
	VendorPartID          uint32
	HWVer                 uint32
	MaxQP                 uint32
	MaxQPWR               uint32
	DeviceCapFlags        uint32
	MaxSGE                uint32
	MaxSGERd              uint32
	MaxCQ                 uint32
	MaxCQE                uint32
	MaxMR                 uint32
	MaxPD                 uint32
	MaxQPRdAtom           uint32
	MaxEERdAtom           uint32
	MaxResRdAtom          uint32
	MaxQPInitRdAtom       uint32
	MaxEEInitRdAtom       uint32
	AtomicCap             uint32
	MaxEE                 uint32
	MaxRDD                uint32
	MaxMW                 uint32
	MaxRawIPv6QP          uint32
	MaxRawEthyQP          uint32
	MaxMcastGrp           uint32
	MaxMcastQPAttach      uint32
	MaxTotalMcastQPAttach uint32
	MaxAH                 uint32
	MaxFMR                uint32
	MaxMapPerFMR          uint32
	MaxSRQ                uint32
	MaxSRQWR              uint32
	MaxSRQSGE             uint32
	MaxPkeys              uint16
	LocalCAAckDelay       uint8
	PhysPortCnt           uint8
	_                     [4]byte
}

// ExQueryDevice is struct ib_uverbs_ex_query_device.
type ExQueryDevice struct {
	_        structs.HostLayout `c:"ib_uverbs_ex_query_device"`
	CompMask uint32
	_        uint32
}

// ODPCaps is struct ib_uverbs_odp_caps.
type ODPCaps struct {
	_           structs.HostLayout `c:"ib_uverbs_odp_caps"`
	GeneralCaps uint64
	RC          uint32 `c:"per_transport_caps.rc_odp_caps"`
	UC          uint32 `c:"per_transport_caps.uc_odp_caps"`
	UD          uint32 `c:"per_transport_caps.ud_odp_caps"`
	_           uint32
}

// ExQueryDeviceResp is struct ib_uverbs_ex_query_device_resp.
type ExQueryDeviceResp struct {
	_                structs.HostLayout `c:"ib_uverbs_ex_query_device_resp"`
	Base             QueryDeviceResp
	CompMask         uint32
	ResponseLength   uint32
	ODPCaps          ODPCaps
	TimestampMask    uint64
	HCACoreClock     uint64
	DeviceCapFlagsEx uint64
	RSSCaps          [4]uint32
	MaxWQTypeRQ      uint32
	RawPacketCaps    uint32
	TMCaps           [6]uint32
	CQModerationCaps [2]uint32
	MaxDMSize        uint64
	XRCODPCaps       uint32
	_                uint32
}

// QueryPort is struct ib_uverbs_query_port.
type QueryPort struct {
	_        structs.HostLayout `c:"ib_uverbs_query_port"`
	Response uint64
	PortNum  uint8
	_        [7]byte
}

// QueryPortResp is struct ib_uverbs_query_port_resp.
type QueryPortResp struct {
	_             structs.HostLayout `c:"ib_uverbs_query_port_resp"`
	PortCapFlags  uint32
	MaxMsgSz      uint32
	BadPkeyCntr   uint32
	QkeyViolCntr  uint32
	GIDTblLen     uint32
	PkeyTblLen    uint16
	LID           uint16
	SMLID         uint16
	State         uint8
	MaxMTU        uint8
	ActiveMTU     uint8
	LMC           uint8
	MaxVLNum      uint8
	SMSL          uint8
	SubnetTimeout uint8
	InitTypeReply uint8
	ActiveWidth   uint8
	ActiveSpeed   uint8
	PhysState     uint8
	LinkLayer     uint8
	Flags         uint8
	_             uint8
}

// QueryPortRespEx is struct ib_uverbs_query_port_resp_ex. Newer kernels give meaning to more of its padding.
type QueryPortRespEx struct {
	_             structs.HostLayout `c:"ib_uverbs_query_port_resp_ex"`
	LegacyResp    QueryPortResp
	PortCapFlags2 uint16
	_             [6]byte
}

// ActiveSpeedEx returns the field for speeds from XDR on. Older headers have
// padding there, and their kernels leave it 0.
func (r *QueryPortRespEx) ActiveSpeedEx() uint32 {
	b := Bytes(r)
	return binary.NativeEndian.Uint32(b[len(b)-4:])
}

// GIDEntry is struct ib_uverbs_gid_entry.
type GIDEntry struct {
	_             structs.HostLayout `c:"ib_uverbs_gid_entry"`
	GID           [16]byte
	GIDIndex      uint32
	PortNum       uint32
	GIDType       uint32
	NetdevIfindex uint32
}

// AsyncEventDesc is struct ib_uverbs_async_event_desc. Element is the user handle of an object, or a port number.
type AsyncEventDesc struct {
	_         structs.HostLayout `c:"ib_uverbs_async_event_desc"`
	Element   uint64
	EventType uint32
	_         uint32
}

// CompEventDesc is struct ib_uverbs_comp_event_desc. CQHandle is the user handle of the CQ.
type CompEventDesc struct {
	_        structs.HostLayout `c:"ib_uverbs_comp_event_desc"`
	CQHandle uint64
}
