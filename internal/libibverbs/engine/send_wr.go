//go:build linux && ibverbs

package main

// #include "verbs.h"
import "C"

import (
	"encoding/binary"
	"fmt"

	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
)

const atomicSize = 8

// The members of the union wr of an ibv_send_wr.
type (
	rdmaRequest struct {
		addr uint64
		rkey uint32
	}
	atomicRequest struct {
		addr, compareAdd, swap uint64
		rkey                   uint32
	}
	datagramRequest struct {
		ah        *C.struct_ibv_ah
		qpn, qkey uint32
	}
)

func (q *sendQueue) flags(in C.uint) verbs.SendFlags {
	flags := verbs.SendFlags(in&^C.IBV_SEND_INLINE) ^ verbs.Unsignaled // which has the bit of IBV_SEND_SIGNALED
	if q.signalAll {
		flags &^= verbs.Unsignaled
	}
	return flags | verbs.Unchecked
}

// translate fills in a zeroed request. That refers to the program's SGEs and inline data.
func (q *sendQueue) translate(out *verbs.SendWR, wr *C.struct_ibv_send_wr) error {
	out.ID = uint64(wr.wr_id)
	out.Op = verbs.Opcode(narrow(wr.opcode))
	out.Flags = q.flags(wr.send_flags)
	out.RemoteSRQ = *union[uint32](&wr.qp_type)
	traits := out.Op.Traits()
	if traits.Has(driver.TraitInvalidate) {
		out.Invalidate = binary.NativeEndian.Uint32(wr.anon0[:])
	} else {
		out.Imm = binary.BigEndian.Uint32(wr.anon0[:])
	}
	switch out.Op {
	case verbs.OpLocalInv:
		return nil
	case verbs.OpBindMW:
		return q.translateBind(out, wr)
	case verbs.OpCompareSwap, verbs.OpFetchAdd:
		translateAtomic(out, union[atomicRequest](&wr.wr))
	default:
		if err := q.translateDestination(out, wr); err != nil {
			return err
		}
	}
	return q.translatePayload(out, wr)
}

func (q *sendQueue) translateBind(out *verbs.SendWR, wr *C.struct_ibv_send_wr) error {
	if q.usedBinds == len(q.binds) {
		q.binds = append(q.binds, new(pendingBind))
	}
	bind := q.binds[q.usedBinds]
	q.usedBinds++
	out.Bind = &bind.Bind
	return bind.translate(union[bindRequest](&wr.anon1))
}

func translateAtomic(out *verbs.SendWR, request *atomicRequest) {
	out.Remote = verbs.RemoteBuffer{Addr: request.addr, RKey: request.rkey}
	if out.Op == verbs.OpFetchAdd {
		out.Operand = request.compareAdd
		return
	}
	out.Compare = request.compareAdd
	out.Operand = request.swap
}

func (q *sendQueue) translateDestination(out *verbs.SendWR, wr *C.struct_ibv_send_wr) error {
	if q.qp.Type() != verbs.UD || out.Op.Traits().Has(driver.TraitRemote) {
		request := union[rdmaRequest](&wr.wr)
		out.Remote = verbs.RemoteBuffer{Addr: request.addr, RKey: request.rkey}
		return nil
	}
	request := union[datagramRequest](&wr.wr)
	ah, err := find[addressHandle](request.ah)
	if err != nil {
		return err
	}
	out.AH = ah.AH
	out.RemoteQPN = request.qpn & verbs.MulticastQPN
	out.QKey = request.qkey
	return nil
}

func (q *sendQueue) translatePayload(out *verbs.SendWR, wr *C.struct_ibv_send_wr) error {
	sges, err := sgesOf(&wr.sg_list, wr.num_sge)
	switch {
	case err != nil:
		return err
	case len(sges) > q.cap.SendSGE:
		return fmt.Errorf("%w: it has %d, and the queue was created for %d", verbs.ErrTooManySGEs, len(sges), q.cap.SendSGE)
	case out.Op == verbs.OpAtomicWrite:
		if len(sges) != 1 || sges[0].Length != atomicSize {
			return fmt.Errorf("%w: an atomic write needs one SGE of 8 bytes", verbs.ErrInvalid)
		}
		out.Operand = binary.NativeEndian.Uint64(bytesAt(C.uint64_t(sges[0].Addr), atomicSize))
	case wr.send_flags&C.IBV_SEND_INLINE != 0 && out.Op.Traits().Has(driver.TraitPayload):
		out.Inline, err = q.gather(sges)
	default:
		out.SGL = sges
	}
	return err
}

// gather returns the bytes of the SGEs, whose keys do not count.
func (q *sendQueue) gather(sges []verbs.SGE) ([]byte, error) {
	total := 0
	for _, sge := range sges {
		total += int(sge.Length)
	}
	if total > q.cap.Inline {
		return nil, fmt.Errorf("%w: it has %d bytes, and the QP was created for %d", verbs.ErrInlineTooLong, total, q.cap.Inline)
	}
	if len(sges) == 1 {
		return bytesAt(C.uint64_t(sges[0].Addr), total), nil
	}
	start := len(q.inline)
	for _, sge := range sges {
		q.inline = append(q.inline, bytesAt(C.uint64_t(sge.Addr), int(sge.Length))...)
	}
	return q.inline[start:], nil
}
