// Package device holds what the PVRDMA device and its kernel driver share with a
// program: the layouts of commands and rings, the doorbells, and the conversions
// between the device's numbers and those of verbs.
package device

import (
	"math/bits"
	"structs"
	"unsafe"
)

// The identity of the device and its kernel driver.
const (
	PCIVendor  = 0x15ad
	PCIDevice  = 0x0820
	ABIVersion = 3
)

// The doorbell registers, by their offset in the UAR page. A value is the bits
// below together with the handle of the queue.
const (
	QPDoorbell  = 0
	CQDoorbell  = 4
	SRQDoorbell = 8

	HandleMask = 1<<24 - 1

	QPSend         = 1 << 30
	QPRecv         = 1 << 31
	CQArmSolicited = 1 << 29
	CQArm          = 1 << 30
	CQPoll         = 1 << 31 // has the hypervisor look at the physical adapter
	SRQRecv        = 1 << 30
)

// ContextResp answers the creation of a context.
type ContextResp struct {
	_         structs.HostLayout `c:"pvrdma_alloc_ucontext_resp"`
	QPTabSize uint32
	_         uint32
}

// HandleResp answers the creation of a PD, a CQ or an SRQ.
type HandleResp struct {
	_      structs.HostLayout `c:"pvrdma_create_cq_resp"`
	Handle uint32             `c:"cqn"`
	_      uint32
}

// CreateRing creates a CQ or an SRQ.
type CreateRing struct {
	_       structs.HostLayout `c:"pvrdma_create_cq"`
	BufAddr uint64
	BufSize uint32
	_       uint32
}

// CreateQP creates a QP. The send buffer starts with the page of both rings' indexes.
type CreateQP struct {
	_                  structs.HostLayout `c:"pvrdma_create_qp"`
	RBufAddr, SBufAddr uint64
	RBufSize, SBufSize uint32
	_                  uint64 // qp_addr, which the kernel does not read
}

// CreateQPResp answers CreateQP. Kernels before 5.5 leave it untouched.
type CreateQPResp struct {
	_        structs.HostLayout `c:"pvrdma_create_qp_resp"`
	QPN      uint32
	QPHandle uint32
}

// SGE is a piece of memory. They follow the header of a WQE.
type SGE struct {
	_      structs.HostLayout `c:"pvrdma_sge"`
	Addr   uint64
	Length uint32
	LKey   uint32
}

// RecvWQE is the header of a receive request.
type RecvWQE struct {
	_      structs.HostLayout `c:"pvrdma_rq_wqe_hdr"`
	WRID   uint64
	NumSGE uint32
	_      uint32
}

// SendWQE is the header of a send request.
type SendWQE struct {
	_         structs.HostLayout `c:"pvrdma_sq_wqe_hdr"`
	WRID      uint64
	NumSGE    uint32
	_         uint32
	Opcode    uint32
	SendFlags uint32
	Ex        uint32 // big-endian immediate data, or the key to invalidate
	_         uint32
	WR        [6]uint64 // see RDMA, Atomic and UD
}

// RDMA is the target of a write or a read.
type RDMA struct {
	_          structs.HostLayout
	RemoteAddr uint64
	RKey       uint32
}

// Atomic is the target and the operands of an atomic operation.
type Atomic struct {
	_                            structs.HostLayout
	RemoteAddr, CompareAdd, Swap uint64
	RKey                         uint32
}

// UD is the destination of a datagram.
type UD struct {
	_                     structs.HostLayout
	RemoteQPN, RemoteQKey uint32
	AV                    AV
}

// RDMA views the union. Like the next two types, it fits in WR and holds no pointer.
func (w *SendWQE) RDMA() *RDMA { return (*RDMA)(unsafe.Pointer(&w.WR)) }

// Atomic views the union.
func (w *SendWQE) Atomic() *Atomic { return (*Atomic)(unsafe.Pointer(&w.WR)) }

// UD views the union.
func (w *SendWQE) UD() *UD { return (*UD)(unsafe.Pointer(&w.WR)) }

// AV is an address vector.
type AV struct {
	_                 structs.HostLayout `c:"pvrdma_av"`
	PortPD            uint32             // port<<24 | the PD's handle
	SLTClassFlowLabel uint32             // traffic class<<20 | flow label
	DGID              [16]byte
	SrcPathBits       uint8 // with AVGlobal
	GIDIndex          uint8
	StatRate          uint8
	HopLimit          uint8
	DMAC              [6]byte
	_                 [6]byte
}

// AVGlobal says that packets have a global route header.
const AVGlobal = 0x80

// CQE is a completion.
type CQE struct {
	_              structs.HostLayout `c:"pvrdma_cqe"`
	WRID           uint64
	QP             uint64 // the handle, under CQEHandleMask
	Opcode         uint32
	Status         uint32
	ByteLen        uint32
	ImmData        uint32 // as SendWQE.Ex
	SrcQP          uint32
	WCFlags        uint32
	VendorErr      uint32
	PKeyIndex      uint16
	SLID           uint16
	SL             uint8
	DLIDPathBits   uint8
	PortNum        uint8
	SMAC           [6]byte
	NetworkHdrType uint8
	_              [6]byte
}

// CQEHandleMask selects the bits of CQE.QP that count.
const CQEHandleMask = 0xffff

// The sizes of what rings hold.
const (
	SendHeaderSize = int(unsafe.Sizeof(SendWQE{}))
	RecvHeaderSize = int(unsafe.Sizeof(RecvWQE{}))
	SGESize        = int(unsafe.Sizeof(SGE{}))
	CQESize        = int(unsafe.Sizeof(CQE{}))
)

// WQESize returns the size of a slot for a header and that many SGEs.
func WQESize(header, sges int) int { return RoundUp(header + sges*SGESize) }

// RoundUp returns the least power of two that is at least n.
func RoundUp(n int) int { return 1 << bits.Len(uint(max(n, 1)-1)) }
