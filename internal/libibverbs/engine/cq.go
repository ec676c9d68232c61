//go:build linux && ibverbs

package main

// #include "verbs.h"
import "C"

import (
	"encoding/binary"
	"errors"
	"fmt"
	"unsafe"

	"github.com/verbena/verbena/verbs"
)

// cq is an ibv_cq or an ibv_cq_ex.
type cq struct {
	object
	*verbs.CQ
	c        *C.struct_ibv_cq
	notifier *notifier // nil without a channel
	waiting  waitingQueues
}

func findCQ(c *C.struct_ibv_cq) (*cq, error) {
	return check[cq](c, func(c *C.struct_ibv_cq) C.uint32_t { return c.handle })
}

// checkSize refuses a size past the device's limit with EINVAL, as the kernel does. ENOMEM
// is for a device that has no more objects.
func checkSize[N C.int | C.uint32_t](field string, size N, least, most int) error {
	if int(size) < least || int(size) > most {
		return fmt.Errorf("%w: %s is %d, and the device allows %d to %d", verbs.ErrInvalid, field, size, least, most)
	}
	return nil
}

// The device's clock is the host's wall clock, so both kinds of time stamp are the same.
const timestampFlags = C.IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | C.IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK

//export verbena_create_cq
func verbena_create_cq(c *C.struct_ibv_context, attr *C.struct_ibv_cq_init_attr_ex) C.long {
	switch {
	case attr.comp_mask&^C.IBV_CQ_INIT_ATTR_MASK_FLAGS != 0:
		return status(fmt.Errorf("a CQ with comp_mask %#x: %w", attr.comp_mask, errors.ErrUnsupported))
	case attr.comp_mask != 0 && attr.flags&^C.IBV_CREATE_CQ_ATTR_SINGLE_THREADED != 0:
		return status(fmt.Errorf("a CQ with flags %#x: %w", attr.flags, errors.ErrUnsupported))
	case attr.wc_flags&^(C.IBV_WC_STANDARD_FLAGS|timestampFlags) != 0:
		return status(fmt.Errorf("a CQ with wc_flags %#x: %w", attr.wc_flags, errors.ErrUnsupported))
	}
	return pointer(createCQ(c, attr))
}

func createCQ(c *C.struct_ibv_context, attr *C.struct_ibv_cq_init_attr_ex) (*C.struct_ibv_cq, error) {
	ctx, err := findContext(c)
	if err != nil {
		return nil, err
	}
	err = errors.Join(
		checkSize("cqe", attr.cqe, 1, ctx.device.attr.MaxCQDepth),
		checkSize("comp_vector", attr.comp_vector, 0, int(c.num_comp_vectors)-1),
	)
	if err != nil {
		return nil, err
	}
	var ch *channel
	if attr.channel != nil {
		ch, err = find[channel](attr.channel)
		if err != nil {
			return nil, err
		}
	}
	inner, err := ctx.hca.CreateCQ(verbs.CQConfig{Depth: int(attr.cqe), Vector: int(attr.comp_vector), Timestamps: attr.wc_flags&timestampFlags != 0})
	if err != nil {
		return nil, err
	}
	q := &cq{CQ: inner, c: union[C.struct_ibv_cq](allocate[C.struct_verbena_cq]())}
	if ch != nil {
		q.notifier = ch.notifyFor(q)
		q.abandoned = func() { q.notifier.stop(q) }
	}
	adopt(ctx, &q.object, q.c, inner)
	q.c.context = c
	q.c.channel = attr.channel
	q.c.handle = q.handle
	q.c.cqe = C.int(inner.Depth())
	return q.c, nil
}

//export verbena_resize_cq
func verbena_resize_cq(c *C.struct_ibv_cq, depth C.int) C.long {
	q, err := findCQ(c)
	if err != nil {
		return status(err)
	}
	if err := checkSize("cqe", depth, 1, q.context.device.attr.MaxCQDepth); err != nil {
		return status(err)
	}
	err = q.Resize(int(depth))
	c.cqe = C.int(q.Depth())
	return status(err)
}

//export verbena_destroy_cq
func verbena_destroy_cq(c *C.struct_ibv_cq) C.long {
	return destroy(c, findCQ, func(q *cq) error {
		err := q.Close()
		if err == nil && q.notifier != nil {
			q.notifier.stop(q)
		}
		return err
	})
}

//export verbena_poll_cq
func verbena_poll_cq(c *C.struct_ibv_cq, most C.int, first *C.struct_ibv_wc) C.long {
	q, err := find[cq](c)
	if err != nil || most <= 0 {
		return status(err)
	}
	out := unsafe.Slice(first, most)
	var scratch [8]verbs.WC
	polled := 0
	for polled < len(out) {
		wcs := scratch[:min(len(scratch), len(out)-polled)]
		n, err := q.Poll(wcs)
		if err != nil && polled == 0 {
			return status(err)
		}
		for i := range wcs[:n] {
			q.context.device.translateCompletion(&out[polled+i], &wcs[i])
		}
		polled += n
		if n < len(wcs) {
			break
		}
	}
	if polled > 0 {
		q.waiting.resume()
	}
	return C.long(polled)
}

// verbena_poll_next makes the next completion the current one of an extended CQ.
//
//export verbena_poll_next
func verbena_poll_next(c *C.struct_verbena_cq) C.long {
	q, err := find[cq](c)
	if err != nil {
		return status(err)
	}
	var wcs [1]verbs.WC
	n, err := q.Poll(wcs[:])
	if n == 0 {
		return status(err)
	}
	q.context.device.translateCompletion(&c.current, &wcs[0])
	c.time = C.uint64_t(wcs[0].Time)
	q.waiting.resume()
	return 1
}

func (d *device) translateCompletion(out *C.struct_ibv_wc, wc *verbs.WC) {
	*out = C.struct_ibv_wc{
		wr_id:          C.uint64_t(wc.ID),
		status:         C.enum_ibv_wc_status(wc.Status),
		opcode:         C.enum_ibv_wc_opcode(wc.Op),
		vendor_err:     C.uint32_t(wc.VendorErr),
		byte_len:       C.uint32_t(wc.Len),
		qp_num:         C.uint32_t(wc.QPN),
		src_qp:         C.uint32_t(wc.SrcQPN),
		wc_flags:       C.uint(wc.Flags & (verbs.WCWithGRH | verbs.WCWithImm)),
		pkey_index:     C.uint16_t(wc.PKeyIndex),
		slid:           C.uint16_t(wc.SrcLID),
		sl:             C.uint8_t(wc.ServiceLevel),
		dlid_path_bits: C.uint8_t(wc.PathBits),
	}
	if d.userspace && wc.Flags&verbs.WCWithGRH != 0 {
		out.sl = d.packetType
	}
	switch {
	case wc.Flags&verbs.WCWithImm != 0:
		binary.BigEndian.PutUint32(out.anon0[:], wc.Imm)
	case wc.Flags&verbs.WCWithInv != 0:
		binary.NativeEndian.PutUint32(out.anon0[:], wc.Imm)
		out.wc_flags |= C.IBV_WC_WITH_INV
	}
}
