package umad

import (
	"structs"
	"unsafe"
)

// abiVersion is the only one that Linux has had since 2.6.14.
const abiVersion = 5

// ioctlRegisterAgent2 is IB_USER_MAD_REGISTER_AGENT2, in the encoding of amd64
// and arm64. It also switches the file to the header that has a P_Key index.
const ioctlRegisterAgent2 = 3<<30 | unsafe.Sizeof(registration{})<<16 | 0x1b<<8 | 4

// registration is struct ib_user_mad_reg_req2.
type registration struct {
	_           structs.HostLayout `c:"ib_user_mad_reg_req2"`
	id          uint32             // the kernel's answer
	qpn         uint32
	class       uint8 `c:"mgmt_class"`
	version     uint8 `c:"mgmt_class_version"`
	_           uint16
	flags       uint32
	methods     [2]uint64 `c:"method_mask"`
	oui         uint32
	rmppVersion uint8
	_           [3]uint8
}

// header is struct ib_user_mad_hdr. The arrays are big-endian numbers.
type header struct {
	_            structs.HostLayout `c:"ib_user_mad_hdr"`
	id           uint32
	status       uint32 // an errno
	timeoutMS    uint32
	retries      uint32
	length       uint32
	qpn          [4]byte
	qkey         [4]byte
	lid          [2]byte
	serviceLevel uint8 `c:"sl"`
	pathBits     uint8
	grhPresent   uint8
	gidIndex     uint8
	hopLimit     uint8
	trafficClass uint8
	gid          [16]byte
	flowLabel    [4]byte
	pkeyIndex    uint16
	_            [6]uint8
}

const headerSize = int(unsafe.Sizeof(header{}))

// message is what is read and written. It has room for the 2,048 bytes of an
// Omni-Path datagram, because one that cannot be read would block the file.
type message struct {
	_ structs.HostLayout
	header
	data [2048]byte
}

// bytes returns the header and the first n bytes of data.
func (m *message) bytes(n int) []byte {
	// The struct holds no pointer, and data follows the header without a gap.
	return unsafe.Slice((*byte)(unsafe.Pointer(m)), unsafe.Sizeof(*m))[:headerSize+n]
}
