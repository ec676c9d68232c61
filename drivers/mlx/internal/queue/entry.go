//go:build amd64 || arm64

package queue

import (
	"encoding/binary"
	"sync/atomic"
	"unsafe"

	"github.com/verbena/verbena/verbs/driver"
)

// EntrySize is the size of a CQE.
const EntrySize = 64

// entry is a CQE.
type entry [EntrySize]byte

// The kinds of CQE.
const (
	kindSent      = 0
	kindWriteImm  = 1
	kindRecv      = 2
	kindRecvImm   = 3
	kindRecvInv   = 4
	kindResized   = 5
	kindSendError = 13
	kindRecvError = 14
	kindUnwritten = 15
)

// The last byte of a CQE has its kind above these.
const (
	ownerBit = 0x01 // which pass through the ring wrote it
	// formatBits mark data or further completions inside the CQE. The driver asks
	// for neither: it could not put data where an address that is not its own
	// (an IOVA, a dma-buf) points, nor check the key.
	formatBits = 0x0c
)

// writtenIn reports whether the device has written the entry in a pass of that
// parity. Nothing else of it may be read before a barrier.
func (e *entry) writtenIn(pass uint8) bool {
	// Atomic, so that the compiler loads it once, and anew each time.
	last := uint8(atomic.LoadUint32((*uint32)(unsafe.Pointer(&e[60]))) >> 24)
	return last&ownerBit == pass && last>>4 != kindUnwritten
}

func (e *entry) setPass(pass uint8) { e[63] = e[63]&^ownerBit | pass }

func (e *entry) word(offset int) uint32 { return binary.BigEndian.Uint32(e[offset:]) }

func (e *entry) kind() uint8       { return e[63] >> 4 }
func (e *entry) userIndex() uint32 { return e.word(32) & 0xffffff }
func (e *entry) length() uint32    { return e.word(44) }
func (e *entry) qpn() uint32       { return e.word(56) & 0xffffff }
func (e *entry) counter() uint16   { return binary.BigEndian.Uint16(e[60:]) }

func (e *entry) ofReceive() bool {
	kind := e.kind()
	return kind >= kindWriteImm && kind <= kindRecvInv || kind == kindRecvError
}

// pageFault reports whether a failed receive only met an absent page of an
// on-demand region. The sender will try again.
func (e *entry) pageFault() bool { return e.kind() == kindRecvError && e[55] == 0x22 && e[54] == 0x93 }

// readSent fills in the completion of a request of a send queue.
func (e *entry) readSent(wc *driver.WC, op driver.Opcode) {
	wc.Op = op.Completion()
	switch op {
	case driver.OpSendImm, driver.OpWriteImm:
		wc.Flags = driver.WCWithImm
	case driver.OpRead:
		wc.Len = e.length()
	case driver.OpCompareSwap, driver.OpFetchAdd:
		wc.Len = 8
	}
}

// readReceived fills in the completion of a receive.
func (e *entry) readReceived(wc *driver.WC) {
	wc.Op, wc.Len = driver.WCRecv, e.length()
	switch extra := e.word(36); e.kind() {
	case kindWriteImm:
		wc.Op, wc.Flags, wc.Imm = driver.WCRecvWriteImm, driver.WCWithImm, extra
	case kindRecvImm:
		wc.Flags, wc.Imm = driver.WCWithImm, extra
	case kindRecvInv:
		wc.Flags, wc.Imm = driver.WCWithInv, extra
	default:
		wc.PKeyIndex = uint16(extra)
	}
	source := e.word(24)
	if source>>28&3 != 0 {
		wc.Flags |= driver.WCWithGRH
	}
	wc.SrcQPN, wc.ServiceLevel = source&0xffffff, uint8(source>>24&0xf)
	wc.SrcLID, wc.PathBits = binary.BigEndian.Uint16(e[22:]), e[17]&0x7f
}

// readFailure fills in the completion of a request that failed.
func (e *entry) readFailure(wc *driver.WC) {
	wc.Status, wc.VendorErr = driver.StatusGeneral, uint32(e[54])
	if syndrome := int(e[55]); syndrome < len(statuses) && statuses[syndrome] != driver.StatusSuccess {
		wc.Status = statuses[syndrome]
	}
}

// statuses is indexed by the syndrome of a failure.
var statuses = [...]driver.Status{
	0x01: driver.StatusLocalLength,
	0x02: driver.StatusLocalQPOperation,
	0x04: driver.StatusLocalProtection,
	0x05: driver.StatusFlushed,
	0x06: driver.StatusWindowBind,
	0x10: driver.StatusBadResponse,
	0x11: driver.StatusLocalAccess,
	0x12: driver.StatusRemoteInvalidRequest,
	0x13: driver.StatusRemoteAccess,
	0x14: driver.StatusRemoteOperation,
	0x15: driver.StatusRetryExceeded,
	0x16: driver.StatusRNRRetryExceeded,
	0x22: driver.StatusRemoteAborted,
}
