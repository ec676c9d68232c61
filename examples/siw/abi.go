package siw

import (
	"structs"
	"unsafe"
)

// The layouts and numbers of rdma/siw-abi.h. A "key" is an offset to map.

type contextResp struct {
	_ structs.HostLayout
	_ [2]uint32
}

type regMRCmd struct {
	_ structs.HostLayout
	_ [2]uint32 // the low byte of the region's key, and padding
}

type regMRResp struct {
	_ structs.HostLayout
	_ [2]uint32
}

type createCQResp struct {
	_     structs.HostLayout
	_     uint32
	depth uint32
	key   uint64
}

type createQPResp struct {
	_                    structs.HostLayout
	_                    uint32
	sendDepth, recvDepth uint32
	_                    uint32
	sendKey, recvKey     uint64
}

type createSRQResp struct {
	_     structs.HostLayout
	depth uint32
	_     uint32
	key   uint64
}

const (
	maxSGE = 6
	// Inline data lies where all SGEs but the first would be.
	maxInline = (maxSGE - 1) * int(unsafe.Sizeof(sge{}))
)

type sge struct {
	_            structs.HostLayout
	addr         uint64
	length, lkey uint32
}

// entry starts each slot of every ring.
type entry struct {
	_  structs.HostLayout
	id uint64
	// control is a requestControl or a completionControl. A free slot has no flags.
	control uint32
	// arg is the remote key of a request, or the length of a completion.
	arg uint32
}

type requestControl struct {
	_              structs.HostLayout
	flags          uint16
	numSGE, opcode uint8
}

type completionControl struct {
	_             structs.HostLayout
	flags, opcode uint8
	status        uint16
}

type sendEntry struct {
	entry
	remoteAddr uint64
	sges       [maxSGE]sge
}

type recvEntry struct {
	entry
	sges [maxSGE]sge
}

type completionEntry struct {
	entry
	_   uint64
	qpn uint64
}

// The flags of an entry.
const (
	flagValid     = 1 << 0
	flagInline    = 1 << 1
	flagSignaled  = 1 << 2
	flagSolicited = 1 << 3
	flagFence     = 1 << 4
)

// The opcodes.
const (
	opWrite   = 0
	opRead    = 1
	opSend    = 3
	opReceive = 8
)

// notifyNext asks for a notification, in the word that follows a CQ's entries.
const (
	notifyNext = 1 << 1
	notifySize = 8
)
