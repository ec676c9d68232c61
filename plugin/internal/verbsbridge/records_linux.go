package verbsbridge

import (
	"encoding/binary"

	"github.com/verbena/verbena/plugin/bridge"
	"github.com/verbena/verbena/verbs/driver"
)

// docs/plugins.md has the layouts of these records, and says how they grow.

var little = binary.LittleEndian

const (
	requestRingSize    = 1 << 20
	completionRingSize = 16 << 10

	// The most that a queue may be granted. A record of that size fits its ring.
	maxDepth  = 1 << 22
	maxSGE    = 1 << 10
	maxInline = 64 << 10
)

// The flag of the request ring.
const flagAsleep = 0 // the pump wants the bell rung

// The flags of a completion ring.
const (
	flagCurrent = 0 // the pump watches the CQ, and has left nothing behind
	flagWanted  = 1 // the host has polled since the pump last looked
	flagFault   = 2 // what the driver's Poll last returned
)

// The values of flagFault.
const (
	faultNone = iota
	faultOverrun
	faultOther
)

// deviceRemoved is told over the bell. Any other handle is a CQ that notifies.
const deviceRemoved = ^handle(0)

// The kinds of request record.
const (
	recordSend = iota + 1
	recordRecv
	recordWatch
	recordArm
	recordProgress
)

const (
	headLen       = 24
	sendLen       = 40 // so that a send with one SGE is one cache line
	operandsLen   = 16
	sgeLen        = 16
	bindLen       = 40
	completionLen = 40 // the least; a later version may append fields
	stampedLen    = 48 // a completion that has a time, since 1.1
	atomicLen     = 8  // what an atomic acts on
	// completionSpace is what a completion takes of its ring.
	completionSpace = 64
)

// head starts every request record.
type head struct {
	kind   uint8
	op     driver.Opcode
	flags  driver.SendFlags // in recordArm, FlagSolicited or none
	target handle
	ticket uint64
}

func (h *head) put(b []byte) {
	_ = b[headLen-1]
	b[0], b[1] = h.kind, uint8(h.op)
	little.PutUint16(b[2:], uint16(h.flags))
	little.PutUint64(b[8:], uint64(h.target))
	little.PutUint64(b[16:], h.ticket)
}

func getHead(b []byte) head {
	return head{b[0], driver.Opcode(b[1]), driver.SendFlags(little.Uint16(b[2:])), handle(little.Uint64(b[8:])), little.Uint64(b[16:])}
}

func isAtomic(op driver.Opcode) bool { return op.Traits().Has(driver.TraitAtomic) }

// fixedLen returns the length of a send record without its payload.
func fixedLen(op driver.Opcode) int {
	if isAtomic(op) {
		return sendLen + operandsLen
	}
	return sendLen
}

// putSend fills in what is neither head nor payload. A datagram has its
// destination where the others have their remote memory.
func putSend(b []byte, wr *driver.SendWR, datagram bool) {
	addr, key, number := wr.RemoteAddr, wr.RKey, wr.RemoteSRQ
	if datagram {
		addr, key, number = uint64(bridge.HandleOf(wr.AH)), wr.QKey, wr.RemoteQPN
	}
	little.PutUint32(b[4:], wr.Imm)
	little.PutUint64(b[24:], addr)
	little.PutUint32(b[32:], key)
	little.PutUint32(b[36:], number)
	if isAtomic(wr.Op) {
		little.PutUint64(b[sendLen:], wr.Compare)
		little.PutUint64(b[sendLen+8:], wr.Operand)
	}
}

func getSend(b []byte, wr *driver.SendWR, datagram bool) (ah handle) {
	addr, key, number := little.Uint64(b[24:]), little.Uint32(b[32:]), little.Uint32(b[36:])
	wr.Imm = little.Uint32(b[4:])
	if datagram {
		wr.QKey, wr.RemoteQPN = key, number
		return handle(addr)
	}
	wr.RemoteAddr = addr
	wr.RKey = key
	wr.RemoteSRQ = number
	if isAtomic(wr.Op) {
		wr.Compare, wr.Operand = little.Uint64(b[sendLen:]), little.Uint64(b[sendLen+8:])
	}
	return 0
}

func putSGL(b []byte, sgl []driver.SGE) {
	for i := range sgl {
		little.PutUint64(b, sgl[i].Addr)
		little.PutUint32(b[8:], sgl[i].Length)
		little.PutUint32(b[12:], sgl[i].LKey)
		b = b[sgeLen:]
	}
}

// isSGL reports whether b is a whole number of SGEs, and at most limit.
func isSGL(b []byte, limit int) bool { return len(b)%sgeLen == 0 && len(b) <= limit*sgeLen }

func appendSGL(sgl []driver.SGE, b []byte) []driver.SGE {
	for ; len(b) >= sgeLen; b = b[sgeLen:] {
		sgl = append(sgl, driver.SGE{Addr: little.Uint64(b), Length: little.Uint32(b[8:]), LKey: little.Uint32(b[12:])})
	}
	return sgl
}

func putBind(b []byte, bind *driver.Bind, mw, mr handle) {
	little.PutUint64(b, uint64(mw))
	little.PutUint64(b[8:], uint64(mr))
	little.PutUint64(b[16:], bind.Addr)
	little.PutUint64(b[24:], bind.Length)
	little.PutUint32(b[32:], uint32(bind.Access))
	little.PutUint32(b[36:], bind.RKey)
}

func getBind(b []byte, bind *driver.Bind) (mw, mr handle) {
	*bind = driver.Bind{Addr: little.Uint64(b[16:]), Length: little.Uint64(b[24:]), Access: driver.Access(little.Uint32(b[32:])), RKey: little.Uint32(b[36:])}
	return handle(little.Uint64(b)), handle(little.Uint64(b[8:]))
}

// putCompletion writes the time only if b has room for it.
func putCompletion(b []byte, wc *driver.WC) {
	_ = b[completionLen-1]
	little.PutUint64(b, wc.ID)
	b[8], b[9] = uint8(wc.Status), uint8(wc.Op)
	little.PutUint16(b[10:], uint16(wc.Flags))
	little.PutUint32(b[12:], wc.Len)
	little.PutUint32(b[16:], wc.Imm)
	little.PutUint32(b[20:], wc.QPN)
	little.PutUint32(b[24:], wc.VendorErr)
	little.PutUint32(b[28:], wc.SrcQPN)
	little.PutUint16(b[32:], wc.SrcLID)
	little.PutUint16(b[34:], wc.SrcUDPPort)
	little.PutUint16(b[36:], wc.PKeyIndex)
	b[38], b[39] = wc.ServiceLevel, wc.PathBits
	if len(b) >= stampedLen {
		little.PutUint64(b[completionLen:], uint64(wc.Time))
	}
}

func getCompletion(b []byte, wc *driver.WC) {
	_ = b[completionLen-1]
	wc.ID, wc.Status, wc.Op, wc.Flags = little.Uint64(b), driver.Status(b[8]), driver.WCOpcode(b[9]), driver.WCFlags(little.Uint16(b[10:]))
	wc.Len, wc.Imm, wc.QPN = little.Uint32(b[12:]), little.Uint32(b[16:]), little.Uint32(b[20:])
	wc.VendorErr, wc.SrcQPN = little.Uint32(b[24:]), little.Uint32(b[28:])
	wc.SrcLID, wc.SrcUDPPort, wc.PKeyIndex = little.Uint16(b[32:]), little.Uint16(b[34:]), little.Uint16(b[36:])
	wc.ServiceLevel, wc.PathBits = b[38], b[39]
	wc.Time = 0
	if len(b) >= stampedLen {
		wc.Time = int64(little.Uint64(b[completionLen:]))
	}
}

// completionLenOf returns the length of the completions of a CQ.
func completionLenOf(timestamps bool) int {
	if timestamps {
		return stampedLen
	}
	return completionLen
}
