//go:build linux && (amd64 || arm64)

package model

import (
	"encoding/binary"
	"fmt"

	"github.com/verbena/verbena/verbs/driver"
)

// The offsets and numbers here are those of the kernel's vmw_pvrdma-abi.h. All
// but immediate data is in the host's byte order.
var host = binary.NativeEndian

// The sizes of what rings hold.
const (
	sendHeaderSize = 80
	recvHeaderSize = 16
	sgeSize        = 16
	cqeSize        = 64
)

// slotSize follows create_qp_rings of QEMU's device.
func slotSize(header, sges uint32) uint32 { return powerOfTwo(header + sges*sgeSize) }

// powerOfTwo returns the least that is not below n.
func powerOfTwo(n uint32) uint32 {
	power := uint32(1)
	for power < n && power < 1<<31 {
		power *= 2
	}
	return power
}

// parseList decodes the SGEs behind a header of either kind.
func parseList(slot []byte, header int) ([]driver.SGE, error) {
	n := host.Uint32(slot[8:])
	if int(n) > (len(slot)-header)/sgeSize {
		return nil, fmt.Errorf("%d SGEs do not fit the slot", n)
	}
	sgl := make([]driver.SGE, n)
	for i := range sgl {
		b := slot[header+i*sgeSize:]
		sgl[i] = driver.SGE{Addr: host.Uint64(b), Length: host.Uint32(b[8:]), LKey: host.Uint32(b[12:])}
	}
	return sgl, nil
}

// operations has those of enum pvrdma_wr_opcode that a program can use.
var operations = map[uint32]driver.Opcode{
	0: driver.OpWrite, 1: driver.OpWriteImm, 2: driver.OpSend, 3: driver.OpSendImm, 4: driver.OpRead,
	5: driver.OpCompareSwap, 6: driver.OpFetchAdd, 8: driver.OpSendInv, 10: driver.OpLocalInv,
}

var sendFlags = map[uint32]driver.SendFlags{1: driver.FlagFence, 2: driver.FlagSignaled, 4: driver.FlagSolicited}

// parseSend decodes a send WQE, but for the address of a datagram.
func parseSend(slot []byte, kind driver.QPType) (driver.SendWR, error) {
	const inline = 8 // the C provider passes it on, also with nothing to send
	opcode, flags := host.Uint32(slot[16:]), host.Uint32(slot[20:])
	sgl, err := parseList(slot, sendHeaderSize)
	if err != nil {
		return driver.SendWR{}, err
	}
	op, known := operations[opcode]
	isSend := op == driver.OpSend || op == driver.OpSendImm
	if !known || kind == driver.UD && !isSend || flags >= 1<<5 || flags&inline != 0 && len(sgl) > 0 {
		return driver.SendWR{}, fmt.Errorf("opcode %d with flags %#x on a QP of type %v", opcode, flags, kind)
	}
	wr := driver.SendWR{ID: host.Uint64(slot), Op: op, SGL: sgl}
	for bit, flag := range sendFlags {
		if flags&bit != 0 {
			wr.Flags |= flag
		}
	}
	wr.Imm = binary.BigEndian.Uint32(slot[24:])
	if op == driver.OpSendInv || op == driver.OpLocalInv {
		wr.Imm = host.Uint32(slot[24:])
	}
	switch {
	case kind == driver.UD:
		wr.RemoteQPN, wr.QKey = host.Uint32(slot[32:]), host.Uint32(slot[36:])
	case op == driver.OpCompareSwap:
		wr.RemoteAddr, wr.RKey = host.Uint64(slot[32:]), host.Uint32(slot[56:])
		wr.Compare, wr.Operand = host.Uint64(slot[40:]), host.Uint64(slot[48:])
	case op == driver.OpFetchAdd:
		wr.RemoteAddr, wr.RKey = host.Uint64(slot[32:]), host.Uint32(slot[56:])
		wr.Operand = host.Uint64(slot[40:])
	default:
		wr.RemoteAddr, wr.RKey = host.Uint64(slot[32:]), host.Uint32(slot[40:])
	}
	return wr, nil
}

// parseAddress decodes the address vector of a datagram's WQE.
func parseAddress(slot []byte) (path driver.AHAttr, pd uint32, err error) {
	const global = 0x80
	av := slot[40:sendHeaderSize]
	if av[24]&global == 0 {
		return path, 0, fmt.Errorf("the address % x is not global", av)
	}
	portAndPD, routing := host.Uint32(av), host.Uint32(av[4:])
	return driver.AHAttr{
		Port: uint8(portAndPD >> 24), GID: driver.GID(av[8:24]), GIDIndex: int(av[25]), HopLimit: av[27],
		TrafficClass: uint8(routing >> 20), FlowLabel: routing & 0xfffff,
	}, portAndPD & 0xffffff, nil
}

// Completion is the fields of a CQE, in the device's numbers.
type Completion struct {
	ID uint64
	QP uint64 // the low 16 bits are the handle

	Opcode, Status, Length, Flags uint32
	Imm                           [4]byte
	SrcQP, VendorErr              uint32
	PKeyIndex, SrcLID             uint16
	ServiceLevel, PathBits        uint8
	Network                       uint8
}

func (c *Completion) encode() []byte {
	b := make([]byte, cqeSize)
	for i := range b {
		b[i] = 0xa5 // so that reading a wrong place does not give a harmless 0
	}
	host.PutUint64(b[0:], c.ID)
	host.PutUint64(b[8:], c.QP)
	host.PutUint32(b[16:], c.Opcode)
	host.PutUint32(b[20:], c.Status)
	host.PutUint32(b[24:], c.Length)
	copy(b[28:], c.Imm[:])
	host.PutUint32(b[32:], c.SrcQP)
	host.PutUint32(b[36:], c.Flags)
	host.PutUint32(b[40:], c.VendorErr)
	host.PutUint16(b[44:], c.PKeyIndex)
	host.PutUint16(b[46:], c.SrcLID)
	b[48] = c.ServiceLevel
	b[49] = c.PathBits
	b[50] = 1 // the port
	b[57] = c.Network
	return b
}

// completionOpcodes has those of enum pvrdma_wc_opcode that a program can meet.
var completionOpcodes = map[driver.WCOpcode]uint32{
	driver.WCSend: 0, driver.WCWrite: 1, driver.WCRead: 2, driver.WCCompareSwap: 3, driver.WCFetchAdd: 4,
	driver.WCLocalInv: 7, driver.WCRecv: 128, driver.WCRecvWriteImm: 129,
}

// The flags of a CQE.
const (
	withGRH        = 1
	withImm        = 2
	withInvalidate = 4
	withNetwork    = 64
)

// newCompletion translates what needs no knowledge of the QP. The statuses have
// the specification's order on both sides.
func newCompletion(wc *driver.WC) Completion {
	c := Completion{
		Opcode: completionOpcodes[wc.Op], Status: uint32(wc.Status), Length: wc.Len,
		VendorErr: wc.VendorErr, PKeyIndex: wc.PKeyIndex, ServiceLevel: wc.ServiceLevel,
	}
	if wc.Flags&driver.WCWithGRH != 0 {
		c.Flags |= withGRH
	}
	if wc.Flags&driver.WCWithImm != 0 {
		c.Flags |= withImm
		binary.BigEndian.PutUint32(c.Imm[:], wc.Imm)
	}
	if wc.Flags&driver.WCWithInv != 0 {
		c.Flags |= withInvalidate
		host.PutUint32(c.Imm[:], wc.Imm)
	}
	return c
}
