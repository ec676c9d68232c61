//go:build linux && ibverbs

package main

// #include <stdlib.h>
// #include "verbs.h"
import "C"

import (
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"unsafe"

	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/xrc"
)

// qp is an ibv_qp or an ibv_qp_ex.
type qp struct {
	object
	*verbs.QP
	c        *C.struct_ibv_qp
	send     sendQueue
	recv     recvQueue
	attached attachments
	// gidIndex is the one that the program gave, of those that show the same GID.
	gidIndex atomic.Uint32
}

func findQP(c *C.struct_ibv_qp) (*qp, error) {
	return check[qp](c, func(c *C.struct_ibv_qp) C.uint32_t { return c.handle })
}

//export verbena_create_qp
func verbena_create_qp(c *C.struct_ibv_pd, attr *C.struct_ibv_qp_init_attr) C.long {
	q, err := createQP(attr, c, nil)
	if err != nil {
		return status(err)
	}
	return pointer(q.c, nil)
}

//export verbena_create_qp_ex
func verbena_create_qp_ex(c *C.struct_ibv_context, attr *C.struct_ibv_qp_init_attr_ex) C.long {
	ctx, err := findContext(c)
	if err != nil {
		return status(err)
	}
	if err := ctx.checkExtensions(attr); err != nil {
		return status(err)
	}
	var domain *C.struct_ibv_pd
	if attr.comp_mask&C.IBV_QP_INIT_ATTR_PD != 0 {
		domain = attr.pd
	}
	var xrcd *C.struct_ibv_xrcd
	if attr.comp_mask&C.IBV_QP_INIT_ATTR_XRCD != 0 {
		xrcd = attr.xrcd
	}
	q, err := createQP(union[C.struct_ibv_qp_init_attr](attr), domain, xrcd) // attr starts with that struct
	if err != nil {
		return status(err)
	}
	if attr.comp_mask&C.IBV_QP_INIT_ATTR_SEND_OPS_FLAGS != 0 {
		q.allocateBatch()
	}
	return pointer(q.c, nil)
}

func (ctx *verbsContext) checkExtensions(attr *C.struct_ibv_qp_init_attr_ex) error {
	const served = C.IBV_QP_INIT_ATTR_PD | C.IBV_QP_INIT_ATTR_XRCD | C.IBV_QP_INIT_ATTR_CREATE_FLAGS | C.IBV_QP_INIT_ATTR_SEND_OPS_FLAGS
	switch {
	case attr.comp_mask&^served != 0:
		return fmt.Errorf("a QP with comp_mask %#x: %w", attr.comp_mask, errors.ErrUnsupported)
	case attr.comp_mask&C.IBV_QP_INIT_ATTR_CREATE_FLAGS != 0 && attr.create_flags != 0:
		return fmt.Errorf("a QP with create_flags %#x: %w", attr.create_flags, errors.ErrUnsupported)
	case attr.comp_mask&C.IBV_QP_INIT_ATTR_SEND_OPS_FLAGS == 0:
		return nil
	}
	transport, err := transportOf(attr.qp_type)
	if err != nil {
		return err
	}
	// The flag of an operation is the bit of its opcode, except for atomic write.
	opcodes := transport.Opcodes() & ctx.device.attr.Opcodes
	offered := C.uint64_t(opcodes) & (C.IBV_QP_EX_WITH_TSO - 1)
	if opcodes.Has(verbs.OpAtomicWrite) {
		offered |= C.VERBENA_QP_EX_WITH_ATOMIC_WRITE
	}
	if missing := attr.send_ops_flags &^ offered; missing != 0 {
		return fmt.Errorf("%s with send_ops_flags %#x: %w", transport.Name, missing, errors.ErrUnsupported)
	}
	return nil
}

func createQP(attr *C.struct_ibv_qp_init_attr, c *C.struct_ibv_pd, xrcd *C.struct_ibv_xrcd) (*qp, error) {
	transport, err := transportOf(attr.qp_type)
	if err != nil {
		return nil, err
	}
	q := new(qp)
	if transport.Type == xrc.TypeRecv {
		err = q.createInDomain(xrcd)
	} else {
		err = q.createInPD(c, transport.Type, attr)
	}
	if err != nil {
		return nil, err
	}
	q.c.pd = c // also of an XRC receive QP, which does not use it: librdmacm reads it back
	copyPointer(&q.c.qp_context, &attr.qp_context)
	attr.cap = capacities(q.Cap())
	return q, nil
}

func (q *qp) createInDomain(xrcd *C.struct_ibv_xrcd) error {
	d, err := find[domain](xrcd)
	if err != nil {
		return err
	}
	q.QP, err = d.CreateRecvQP(verbs.QPConfig{StayInReset: true})
	if err == nil {
		q.publish(d.context)
	}
	return err
}

func (q *qp) createInPD(c *C.struct_ibv_pd, kind verbs.QPType, attr *C.struct_ibv_qp_init_attr) (err error) {
	q.pd, err = findPD(c)
	if err != nil {
		return err
	}
	config := verbs.QPConfig{StayInReset: true}
	if err := q.configureSends(&config, attr); err != nil {
		return err
	}
	if kind == xrc.TypeSend {
		q.QP, err = xrc.CreateSendQP(q.pd.PD, config)
	} else {
		if err := q.configureReceives(&config, attr); err != nil {
			return err
		}
		config.Type = kind
		q.QP, err = q.pd.CreateQP(config)
	}
	if errors.Is(err, verbs.ErrLimit) && config.Inline > q.pd.context.device.attr.MaxInline {
		return fmt.Errorf("%w: %s", verbs.ErrInvalid, err.Error())
	}
	if err != nil {
		return err
	}
	q.publish(q.pd.context)
	q.c.send_cq = attr.send_cq
	copyPointer(&q.c.recv_cq, &attr.recv_cq) // an XRC send QP needs neither of these
	copyPointer(&q.c.srq, &attr.srq)
	return nil
}

// configureSends and configureReceives ask for sizes of at least 1, since to package verbs
// 0 means the default.
func (q *qp) configureSends(config *verbs.QPConfig, attr *C.struct_ibv_qp_init_attr) (err error) {
	q.send.cq, err = findCQ(attr.send_cq)
	if err != nil {
		return err
	}
	q.send.signalAll = attr.sq_sig_all != 0
	config.SendCQ = q.send.cq.CQ
	config.SendDepth = max(int(attr.cap.max_send_wr), 1)
	config.SendSGE = max(int(attr.cap.max_send_sge), 1)
	config.Inline = int(attr.cap.max_inline_data)
	limits := &q.pd.context.device.attr
	return errors.Join(
		checkSize("max_send_wr", attr.cap.max_send_wr, 0, limits.MaxQPDepth),
		checkSize("max_send_sge", attr.cap.max_send_sge, 0, limits.MaxSGE),
		checkSize("max_inline_data", attr.cap.max_inline_data, 0, math.MaxUint16),
	)
}

func (q *qp) configureReceives(config *verbs.QPConfig, attr *C.struct_ibv_qp_init_attr) error {
	recvCQ, err := findCQ(attr.recv_cq)
	if err != nil {
		return err
	}
	config.RecvCQ = recvCQ.CQ
	if attr.srq != nil {
		s, err := findSRQ(attr.srq)
		if err == nil {
			config.SRQ = s.SRQ
		}
		return err
	}
	config.RecvDepth = max(int(attr.cap.max_recv_wr), 1)
	config.RecvSGE = max(int(attr.cap.max_recv_sge), 1)
	limits := &q.pd.context.device.attr
	return errors.Join(
		checkSize("max_recv_wr", attr.cap.max_recv_wr, 0, limits.MaxQPDepth),
		checkSize("max_recv_sge", attr.cap.max_recv_sge, 0, limits.MaxSGE),
	)
}

// publish makes the C struct.
func (q *qp) publish(ctx *verbsContext) {
	q.send.qp = q.QP
	q.send.cap = q.Cap()
	q.recv.post = q.PostRecv
	q.c = union[C.struct_ibv_qp](allocate[C.struct_verbena_qp]())
	adopt(ctx, &q.object, q.c, q.QP)
	q.c.context = ctx.c
	q.c.handle = q.handle
	q.c.qp_num = C.uint32_t(q.Num())
	q.c.qp_type = C.enum_ibv_qp_type(q.Type())
}

// allocateBatch makes the room in which C gathers the requests of ibv_wr_*.
func (q *qp) allocateBatch() {
	depth := max(q.Cap().SendDepth, 1)
	sges := max(q.Cap().SendSGE, 1)
	inline := max(q.Cap().Inline, atomicSize)
	union[C.struct_verbena_qp](q.c).batch = C.struct_verbena_batch{
		wrs:   (*C.struct_ibv_send_wr)(zeroed(depth * C.sizeof_struct_ibv_send_wr)),
		sges:  (*C.struct_ibv_sge)(zeroed(depth * sges * C.sizeof_struct_ibv_sge)),
		data:  (*C.char)(zeroed(depth * inline)),
		depth: C.uint32_t(depth), max_sge: C.uint32_t(sges), max_inline: C.uint32_t(inline),
	}
}

func capacities(sizes verbs.QPCap) C.struct_ibv_qp_cap {
	return C.struct_ibv_qp_cap{
		max_send_wr: C.uint32_t(sizes.SendDepth), max_send_sge: C.uint32_t(sizes.SendSGE),
		max_recv_wr: C.uint32_t(sizes.RecvDepth), max_recv_sge: C.uint32_t(sizes.RecvSGE),
		max_inline_data: C.uint32_t(sizes.Inline),
	}
}

//export verbena_destroy_qp
func verbena_destroy_qp(c *C.struct_ibv_qp) C.long {
	return destroy(c, findQP, func(q *qp) error {
		if n := q.attached.count(); n > 0 {
			return fmt.Errorf("the QP is %w by %d multicast groups; detach it first", verbs.ErrBusy, n)
		}
		if err := q.Close(); err != nil {
			return err
		}
		q.send.discard()
		batch := &union[C.struct_verbena_qp](c).batch
		C.free(unsafe.Pointer(batch.wrs))
		C.free(unsafe.Pointer(batch.sges))
		C.free(unsafe.Pointer(batch.data))
		return nil
	})
}
