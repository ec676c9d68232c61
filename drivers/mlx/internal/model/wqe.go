//go:build linux && (amd64 || arm64)

package model

import (
	"github.com/verbena/verbena/internal/rig/fakekernel"
	"github.com/verbena/verbena/verbs/driver"
	xrc "github.com/verbena/verbena/xrc/driver"
)

const (
	opcodeUMR  = 0x25
	invalidKey = 0x100
)

var operations = map[uint8]driver.Opcode{
	0x01: driver.OpSendInv, 0x08: driver.OpWrite, 0x09: driver.OpWriteImm, 0x0a: driver.OpSend, 0x0b: driver.OpSendImm,
	0x10: driver.OpRead, 0x11: driver.OpCompareSwap, 0x12: driver.OpFetchAdd, opcodeUMR: driver.OpBindMW,
}

// segments is the part of a WQE that has not been parsed.
type segments struct {
	rest  []byte
	short bool
}

func (s *segments) take(n int) []byte {
	s.short = s.short || len(s.rest) < n
	taken := padded(s.rest, n)
	s.rest = beyond(s.rest, n)
	return taken
}

// parse decodes the WQE that the QP has come to.
func (d *Device) parse(q *qp, wqe []byte) *request {
	r := &request{qp: q, counter: q.fetched, opcode: wqe[3]}
	if problem := d.parseInto(r, wqe); problem != "" {
		d.fault("QP %#x: WQE %#x %s: % x", q.number, r.counter, problem, wqe)
		r.syndrome = syndromes[driver.StatusLocalQPOperation]
	}
	q.needFence = r.opcode == opcodeUMR
	return r
}

func (d *Device) parseInto(r *request, wqe []byte) (problem string) {
	q, wr, s := r.qp, &r.wr, segments{rest: wqe[16:]}
	kind, flags := q.object.Type, wqe[11]
	like := kind
	if kind == xrc.TypeSend {
		like = driver.RC
	}
	op, known := operations[r.opcode]
	switch fence := flags >> 5; {
	case !known || !(driver.Transport{Like: like}).Opcodes().Has(op):
		return "has an opcode that the transport lacks"
	case !cleared(wqe[8:11]) || flags&0x15 != 0 || fence != 0 && fence != 1 && fence != 4:
		return "has unknown flags"
	case q.needFence && fence == 0:
		return "follows the edit of a key without a fence"
	case fence == 4:
		wr.Flags |= driver.FlagFence
	}
	if flags&0x02 != 0 {
		wr.Flags |= driver.FlagSolicited
	}
	wr.Op, wr.Imm, r.signaled = op, be.Uint32(wqe[12:]), flags&0x08 != 0
	if r.opcode == opcodeUMR {
		r.edit, problem = parseKeyEdit(&s, q.number)
		return problem
	}

	switch kind {
	case driver.UD:
		d.readAddress(s.take(48), r)
	case xrc.TypeSend:
		wr.RemoteSRQ = be.Uint32(s.take(16))
	}
	atomic := op == driver.OpCompareSwap || op == driver.OpFetchAdd
	if atomic || op == driver.OpRead || op == driver.OpWrite || op == driver.OpWriteImm {
		remote := s.take(16)
		wr.RemoteAddr, wr.RKey = be.Uint64(remote), be.Uint32(remote[8:])
	}
	if atomic {
		operands := s.take(16)
		wr.Operand, wr.Compare = be.Uint64(operands), be.Uint64(operands[8:])
	}
	if len(s.rest) > 0 && s.rest[0]&0x80 != 0 {
		length := int(be.Uint32(s.rest) &^ (1 << 31))
		if atomic || op == driver.OpRead || (4+length+15)&^15 != len(s.rest) || length > q.inline {
			return "has inline data that does not fit it"
		}
		wr.Inline, wr.Flags = s.rest[4:4+length], wr.Flags|driver.FlagInline
	} else {
		wr.SGL = parseList(s.rest, false)
	}
	if op == driver.OpRead && len(wqe) > maxReadWQE {
		return "is too long for a read"
	}
	if s.short || len(wr.SGL) > max(q.sges, 1) || atomic && (len(wr.SGL) != 1 || wr.SGL[0].Length != 8) {
		return "has the wrong number of segments"
	}
	return ""
}

// parseList decodes data segments. Those of a receive may end early.
func parseList(b []byte, receive bool) (sgl []driver.SGE) {
	for ; len(b) > 0; b = b[16:] {
		sge := driver.SGE{Length: be.Uint32(b), LKey: be.Uint32(b[4:]), Addr: be.Uint64(b[8:])}
		if receive && sge.LKey == invalidKey {
			break
		}
		if sge.Length == 0 {
			sge.Length = 1 << 31
		}
		sgl = append(sgl, sge)
	}
	return sgl
}

// keyEdit is a UMR, in one of the four forms that windows need.
type keyEdit struct {
	ownedByQP bool // as a window of type 2 is
	frees     bool
	tag       uint8 // the new low byte of the key
	regionKey uint32
	bind      driver.Bind
}

func parseKeyEdit(s *segments, qpn uint32) (e *keyEdit, problem string) {
	const (
		always    = 1<<29 | 1<<13         // free, and the key
		placement = 1<<0 | 1<<6 | 0xf<<18 // length, start, and the rights
		owner     = 1 << 14               // the QP
		inline    = 0x80 | 0x10           // the translation follows, for offset 0
		ifFree    = 0x20                  // fail unless the key is free
		ifOurs    = 0x08                  // fail unless this QP owns it
	)
	control, context := s.take(48), s.take(64)
	mask := be.Uint64(control[8:])
	e = &keyEdit{ownedByQP: mask&owner != 0, frees: context[0] == 0x40, tag: context[7]}
	type form struct {
		flags, free uint8
		octowords   uint16
		mask        uint64
		qpn         uint32
	}
	switch (form{control[0], context[0], be.Uint16(control[4:]), mask, be.Uint32(context[4:]) >> 8}) {
	case form{inline, 0x40, 0, always, 0xffffff}, form{inline | ifOurs, 0x40, 0, always | owner, 0xffffff}:
	case form{inline, 0, 4, always | placement, 0xffffff}, form{inline | ifFree, 0, 4, always | placement | owner, qpn}:
		translation := s.take(64)
		e.regionKey, e.bind.Addr, e.bind.Length = be.Uint32(translation[4:]), be.Uint64(translation[8:]), be.Uint64(context[24:])
		for bit, right := range map[uint8]driver.Access{0x10: driver.RemoteRead, 0x20: driver.RemoteWrite, 0x40: driver.RemoteAtomic} {
			if context[2]&bit != 0 {
				e.bind.Access |= right
			}
		}
		start := be.Uint64(context[16:])
		if start != e.bind.Addr {
			e.bind.Access |= driver.ZeroBased
		}
		if start != e.bind.Addr && start != 0 || uint64(be.Uint32(translation)) != e.bind.Length || !cleared(translation[16:]) {
			return e, "has a translation that does not match its key"
		}
	default:
		return e, "is no edit of a window"
	}
	if s.short || len(s.rest) > 0 || !cleared(control[1:4]) || !cleared(control[6:8]) || !cleared(control[16:]) {
		return e, "has the wrong size, or reserved bytes that are set"
	}
	return e, ""
}

// resolve turns the edit into a request of the backend, or returns a syndrome.
// The device finds the key by its upper 24 bits, which are in wr.Imm.
func (e *keyEdit) resolve(ctx *fakekernel.Context, wr *driver.SendWR) (syndrome uint8) {
	if e.frees && e.ownedByQP {
		wr.Op = driver.OpLocalInv
		return 0
	}
	bind := e.bind
	bind.RKey, wr.Bind = wr.Imm&^0xff|uint32(e.tag), &bind
	for _, mw := range ctx.Objects(fakekernel.MW) {
		if mw.RKey>>8 == wr.Imm>>8 && (mw.State == driver.MWType2) == e.ownedByQP {
			bind.MW = mw.Backend
		}
	}
	if mr := regionOf(ctx, e.regionKey); mr != nil && !e.frees {
		bind.MR = mr.Backend
	}
	if bind.MW == nil || bind.MR == nil && !e.frees {
		return syndromes[driver.StatusWindowBind]
	}
	return 0
}

func regionOf(ctx *fakekernel.Context, key uint32) *fakekernel.Object {
	for _, mr := range ctx.Objects(fakekernel.MR) {
		if mr.LKey == key {
			return mr
		}
	}
	return nil
}
