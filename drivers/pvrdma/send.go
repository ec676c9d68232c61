//go:build linux && (amd64 || arm64)

package pvrdma

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/verbena/verbena/drivers/pvrdma/internal/device"
	"github.com/verbena/verbena/drivers/uverbs"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/verbs/driver"
)

var errOpcode = fmt.Errorf("pvrdma: the device does not have that operation: %w", errors.ErrUnsupported)

type sendQueue struct {
	hca *hca
	ring
	bell     uint32
	datagram bool
	qkey     uint32 // the QP's own
}

func (q *sendQueue) post(wrs []driver.SendWR) (int, error) {
	if q.hca.Gone() {
		return 0, iface.ErrRemoved
	}
	n, err := q.room(len(wrs))
	for i := range wrs[:n] {
		opcode, ok := device.WROpcode.ToDevice(wrs[i].Op)
		if !ok {
			n, err = i, errOpcode
			break
		}
		q.encode(q.claim(), &wrs[i], opcode)
	}
	if n > 0 {
		q.announce(q.hca.qpDoorbell, q.bell)
	}
	return n, err
}

func (q *sendQueue) encode(slot []byte, wr *driver.SendWR, opcode uint32) {
	wqe := (*device.SendWQE)(unsafe.Pointer(&slot[0])) // every slot holds a header
	wqe.WRID, wqe.Opcode, wqe.SendFlags = wr.ID, opcode, device.SendFlags.ToDevice(wr.Flags)
	switch wr.Op {
	case driver.OpSendImm:
		wqe.Ex = device.Immediate(wr.Imm)
	case driver.OpWriteImm:
		wqe.Ex = device.Immediate(wr.Imm)
		fallthrough
	case driver.OpWrite, driver.OpRead:
		*wqe.RDMA() = device.RDMA{RemoteAddr: wr.RemoteAddr, RKey: wr.RKey}
	case driver.OpCompareSwap:
		*wqe.Atomic() = device.Atomic{RemoteAddr: wr.RemoteAddr, RKey: wr.RKey, CompareAdd: wr.Compare, Swap: wr.Operand}
	case driver.OpFetchAdd:
		*wqe.Atomic() = device.Atomic{RemoteAddr: wr.RemoteAddr, RKey: wr.RKey, CompareAdd: wr.Operand}
	case driver.OpSendInv:
		wqe.Ex = wr.Imm
	case driver.OpLocalInv:
		wqe.Ex = wr.Imm
		return // it has no memory, and its SGL may hold anything
	default:
	}
	if q.datagram {
		ud := wqe.UD()
		ud.RemoteQPN, ud.RemoteQKey, ud.AV = wr.RemoteQPN, wr.QKey, *wr.AH.(*uverbs.AH).Private.(*device.AV)
		if wr.QKey>>31 != 0 { // the kernel's driver, too, does this for the device
			ud.RemoteQKey = q.qkey
		}
	}
	wqe.NumSGE = putSGEs(slot[device.SendHeaderSize:], wr.SGL)
}

// putSGEs copies a list behind a header, and returns its length.
func putSGEs(rest []byte, sgl []driver.SGE) uint32 {
	// A slot has room for at least one, and the length comes from the slot.
	sges := unsafe.Slice((*device.SGE)(unsafe.Pointer(&rest[0])), len(rest)/device.SGESize)
	for i, sge := range sgl {
		sges[i] = device.SGE{Addr: sge.Addr, Length: sge.Length, LKey: sge.LKey}
	}
	return uint32(len(sgl))
}
