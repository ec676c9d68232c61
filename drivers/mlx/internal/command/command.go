// Package command has the private parts of the commands of the kernel's mlx5_ib
// driver, version 1, as far as this driver sends them.
//
//	request := command.Context{...}
//	err := context.Create(uverbs.UData{In: abi.Bytes(&request), Out: abi.Bytes(&response)})
package command

import "structs"

// The identity of the kernel's driver.
const (
	DriverID   = 1
	ABIVersion = 1
)

// Context goes with GET_CONTEXT.
type Context struct {
	_                   structs.HostLayout `c:"mlx5_ib_alloc_ucontext_req_v2"`
	TotalNumBfregs      uint32
	NumLowLatencyBfregs uint32
	Flags               uint32
	CompMask            uint32
	MaxCQEVersion       uint8
	_                   [7]uint8
	LibCaps             uint64
}

// The bits of Context.LibCaps.
const (
	LibCap4KUAR      = 1 << 0 // a page may hold several UARs
	LibCapDynamicUAR = 1 << 1 // UARs are allocated one by one
)

// ContextResp comes back from GET_CONTEXT.
type ContextResp struct {
	_                  structs.HostLayout `c:"mlx5_ib_alloc_ucontext_resp"`
	QPTabSize          uint32
	BFRegSize          uint32 // 0 where write combining does not work
	TotBfregs          uint32 // 0 if the kernel knows LibCapDynamicUAR
	CacheLineSize      uint32
	MaxSQDescSz        uint16
	MaxRQDescSz        uint16
	MaxSendWQEBB       uint32
	MaxRecvWR          uint32
	MaxSRQRecvWR       uint32
	NumPorts           uint16
	FlowActionFlags    uint16
	CompMask           uint32
	ResponseLength     uint32
	CQEVersion         uint8
	CmdsSuppUHW        uint8
	EthMinInline       uint8
	ClockInfoVersions  uint8
	HCACoreClockOffset uint64
	LogUARSize         uint32
	NumUARsPerPage     uint32
	NumDynBfregs       uint32
	DumpFillMkey       uint32
}

// The method that allocates a page of UARs, and its attributes.
const (
	ObjectUAR      = 0x1008
	MethodAllocUAR = 0x1000

	AttrUARHandle     = 0x1000
	AttrUARType       = 0x1001
	AttrUARMmapOffset = 0x1002
	AttrUARMmapLength = 0x1003
	AttrUARPageID     = 0x1004
)

// The values of AttrUARType.
const (
	UARBlueFlame = 0
	UARUncached  = 1
)

// PDResp comes back from ALLOC_PD, which fails if it has no room for it.
type PDResp struct {
	_   structs.HostLayout `c:"mlx5_ib_alloc_pd_resp"`
	PDN uint32
}

// CQ goes with CREATE_CQ.
type CQ struct {
	_                structs.HostLayout `c:"mlx5_ib_create_cq"`
	BufAddr          uint64
	DBAddr           uint64
	CQESize          uint32
	CQECompEn        uint8
	CQECompResFormat uint8
	Flags            uint16
	UARPageIndex     uint16
	_                [6]uint8
}

// CQFlagUARPageIndex says that CQ.UARPageIndex is set.
const CQFlagUARPageIndex = 1 << 1

// CQResp comes back from CREATE_CQ.
type CQResp struct {
	_   structs.HostLayout `c:"mlx5_ib_create_cq_resp"`
	CQN uint32
	_   uint32
}

// ResizeCQ goes with RESIZE_CQ.
type ResizeCQ struct {
	_       structs.HostLayout `c:"mlx5_ib_resize_cq"`
	BufAddr uint64
	CQESize uint16
	_       [6]uint8
}

// SRQ goes with CREATE_SRQ and CREATE_XSRQ.
type SRQ struct {
	_       structs.HostLayout `c:"mlx5_ib_create_srq"`
	BufAddr uint64
	DBAddr  uint64
	Flags   uint32
	_       uint32
	UIdx    uint32
	_       uint32
}

// SRQResp comes back from them.
type SRQResp struct {
	_    structs.HostLayout `c:"mlx5_ib_create_srq_resp"`
	SRQN uint32
	_    uint32
}

// QP goes with CREATE_QP.
type QP struct {
	_          structs.HostLayout `c:"mlx5_ib_create_qp"`
	BufAddr    uint64
	DBAddr     uint64
	SQWQECount uint32
	RQWQECount uint32
	RQWQEShift uint32
	Flags      uint32
	UIdx       uint32
	BfregIndex uint32
	SQBufAddr  uint64
	ECEOptions uint32
	_          uint32
}

// QPFlagUARPageIndex says that QP.BfregIndex is the number of a UAR.
const QPFlagUARPageIndex = 1 << 10

// QPResp comes back from CREATE_QP. The driver needs none of it.
type QPResp struct {
	_          structs.HostLayout `c:"mlx5_ib_create_qp_resp"`
	BfregIndex uint32
	_          [36]uint8
}

// AHResp comes back from CREATE_AH on Ethernet.
type AHResp struct {
	_              structs.HostLayout `c:"mlx5_ib_create_ah_resp"`
	ResponseLength uint32
	DMAC           [6]byte
	_              [6]uint8
}
