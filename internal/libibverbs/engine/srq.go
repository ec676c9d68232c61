//go:build linux && ibverbs

package main

// #include "verbs.h"
import "C"

import (
	"errors"
	"fmt"

	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/xrc"
)

// srq is an ibv_srq.
type srq struct {
	object
	*verbs.SRQ
	xrc  *xrc.SRQ // nil for a basic one
	recv recvQueue
}

func findSRQ(c *C.struct_ibv_srq) (*srq, error) {
	return check[srq](c, func(c *C.struct_ibv_srq) C.uint32_t { return c.handle })
}

//export verbena_create_srq
func verbena_create_srq(c *C.struct_ibv_pd, attr *C.struct_ibv_srq_init_attr) C.long {
	p, err := findPD(c)
	if err != nil {
		return status(err)
	}
	return pointer(p.createSRQ(attr, func(s *srq, config verbs.SRQConfig) (err error) {
		s.SRQ, err = p.CreateSRQ(config)
		return err
	}))
}

//export verbena_create_srq_ex
func verbena_create_srq_ex(_ *C.struct_ibv_context, attr *C.struct_ibv_srq_init_attr_ex) C.long {
	const xrcFields = C.IBV_SRQ_INIT_ATTR_TYPE | C.IBV_SRQ_INIT_ATTR_PD | C.IBV_SRQ_INIT_ATTR_XRCD | C.IBV_SRQ_INIT_ATTR_CQ
	basic := union[C.struct_ibv_srq_init_attr](attr) // which it starts with
	switch {
	case attr.comp_mask&^xrcFields != 0, attr.comp_mask&C.IBV_SRQ_INIT_ATTR_TYPE != 0 && attr.srq_type > C.IBV_SRQT_XRC:
		return status(fmt.Errorf("an SRQ of type %d with comp_mask %#x: %w", attr.srq_type, attr.comp_mask, errors.ErrUnsupported))
	case attr.comp_mask&C.IBV_SRQ_INIT_ATTR_PD == 0:
		return status(fmt.Errorf("%w: an SRQ needs a PD", verbs.ErrInvalid))
	case attr.comp_mask&C.IBV_SRQ_INIT_ATTR_TYPE == 0, attr.srq_type == C.IBV_SRQT_BASIC:
		return verbena_create_srq(attr.pd, basic)
	case attr.comp_mask != xrcFields:
		return status(fmt.Errorf("%w: an XRC SRQ needs a domain and a CQ", verbs.ErrInvalid))
	}
	p, pdErr := findPD(attr.pd)
	d, domainErr := find[domain](attr.xrcd)
	q, cqErr := findCQ(attr.cq)
	if err := errors.Join(pdErr, domainErr, cqErr); err != nil {
		return status(err)
	}
	return pointer(p.createSRQ(basic, func(s *srq, config verbs.SRQConfig) (err error) {
		s.xrc, err = d.CreateSRQ(p.PD, q.CQ, config)
		if err == nil {
			s.SRQ = s.xrc.SRQ
		}
		return err
	}))
}

func (p *pd) createSRQ(attr *C.struct_ibv_srq_init_attr, create func(*srq, verbs.SRQConfig) error) (*C.struct_ibv_srq, error) {
	if limits := &p.context.device.attr; limits.MaxSRQ > 0 {
		err := errors.Join(
			checkSize("max_wr", attr.attr.max_wr, 1, limits.MaxSRQDepth),
			checkSize("max_sge", attr.attr.max_sge, 0, limits.MaxSRQSGE),
		)
		if err != nil {
			return nil, err
		}
	}
	s := &srq{object: object{pd: p}}
	if err := create(s, verbs.SRQConfig{Depth: int(attr.attr.max_wr), MaxSGE: max(int(attr.attr.max_sge), 1)}); err != nil {
		return nil, err
	}
	// A device that cannot be asked has granted at least what was asked for.
	if granted, err := s.Query(); err == nil {
		attr.attr.max_wr = C.uint32_t(granted.Depth)
		attr.attr.max_sge = C.uint32_t(granted.MaxSGE)
	}
	s.recv.post = s.PostRecv
	c := allocate[C.struct_ibv_srq]()
	adopt(p.context, &s.object, c, s.SRQ)
	c.context = p.context.c
	c.pd = p.c
	c.handle = s.handle
	copyPointer(&c.srq_context, &attr.srq_context)
	return c, nil
}

//export verbena_modify_srq
func verbena_modify_srq(c *C.struct_ibv_srq, attr *C.struct_ibv_srq_attr, mask C.int) C.long {
	s, err := findSRQ(c)
	if err != nil {
		return status(err)
	}
	return status(s.Modify(verbs.SRQAttr{Depth: int(attr.max_wr), Limit: int(attr.srq_limit)}, verbs.SRQAttrMask(mask)))
}

//export verbena_query_srq
func verbena_query_srq(c *C.struct_ibv_srq, out *C.struct_ibv_srq_attr) C.long {
	s, err := findSRQ(c)
	if err != nil {
		return status(err)
	}
	attr, err := s.Query()
	if err == nil {
		*out = C.struct_ibv_srq_attr{max_wr: C.uint32_t(attr.Depth), max_sge: C.uint32_t(attr.MaxSGE), srq_limit: C.uint32_t(attr.Limit)}
	}
	return status(err)
}

//export verbena_get_srq_num
func verbena_get_srq_num(c *C.struct_ibv_srq, out *C.uint32_t) C.long {
	s, err := findSRQ(c)
	if err != nil {
		return status(err)
	}
	if s.xrc == nil {
		return status(fmt.Errorf("only an XRC SRQ has a number: %w", errors.ErrUnsupported))
	}
	*out = C.uint32_t(s.xrc.Num())
	return 0
}

//export verbena_destroy_srq
func verbena_destroy_srq(c *C.struct_ibv_srq) C.long {
	return destroy(c, findSRQ, func(s *srq) error { return s.Close() })
}
