package abi

import "structs"

// Version is the ABI version of the kernel's uverbs core.
const Version = 6

// VerbsIoctl is the request number RDMA_VERBS_IOCTL.
const VerbsIoctl = 0xc0181b01

// Flags of an [Attr].
const (
	AttrMandatory   = 1 << 0
	AttrValidOutput = 1 << 1
)

// Values of [IoctlHdr.DriverID].
const (
	DriverMLX5   = 1
	DriverPVRDMA = 10
	DriverRXE    = 14
)

// Objects.
const (
	ObjectDevice = 0
	ObjectMR     = 7
)

// Methods of [ObjectDevice].
const (
	MethodInvokeWrite   = 0
	MethodQueryPort     = 2
	MethodQueryGIDTable = 5
)

// MethodRegDMABufMR is a method of [ObjectMR].
const MethodRegDMABufMR = 4

// The attributes that carry a driver's private bytes, in any method.
const (
	AttrUHWIn  = 0x1000
	AttrUHWOut = 0x1001
)

// Attributes of [MethodInvokeWrite].
const (
	AttrCoreIn = iota
	AttrCoreOut
	AttrWriteCmd
)

// Attributes of [MethodQueryPort].
const (
	AttrQueryPortPortNum = iota
	AttrQueryPortResp
)

// Attributes of [MethodQueryGIDTable].
const (
	AttrQueryGIDTableEntrySize = iota
	AttrQueryGIDTableFlags
	AttrQueryGIDTableRespEntries
	AttrQueryGIDTableRespNumEntries
)

// Attributes of [MethodRegDMABufMR].
const (
	AttrRegDMABufMRHandle = iota
	AttrRegDMABufMRPDHandle
	AttrRegDMABufMROffset
	AttrRegDMABufMRLength
	AttrRegDMABufMRIOVA
	AttrRegDMABufMRFD
	AttrRegDMABufMRAccessFlags
	AttrRegDMABufMRRespLkey
	AttrRegDMABufMRRespRkey
)

// IoctlHdr is struct ib_uverbs_ioctl_hdr. NumAttrs of [Attr] follow it.
type IoctlHdr struct {
	_        structs.HostLayout `c:"ib_uverbs_ioctl_hdr"`
	Length   uint16
	ObjectID uint16
	MethodID uint16
	NumAttrs uint16
	_        uint64
	DriverID uint32
	_        uint32
}

// Attr is struct ib_uverbs_attr. Data is an address, an object handle, a descriptor, or an input of up to 8 bytes.
type Attr struct {
	_        structs.HostLayout `c:"ib_uverbs_attr"`
	AttrID   uint16
	Len      uint16
	Flags    uint16
	AttrData uint16
	Data     uint64
}
