//go:build linux && ibverbs

package main

// #include "verbs.h"
import "C"

import (
	"fmt"
	"syscall"

	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/xrc"
)

// domain is an ibv_xrcd.
type domain struct {
	object
	*xrc.Domain
}

//export verbena_open_xrcd
func verbena_open_xrcd(c *C.struct_ibv_context, attr *C.struct_ibv_xrcd_init_attr) C.long {
	ctx, err := findContext(c)
	if err != nil {
		return status(err)
	}
	config := xrc.DomainConfig{Create: attr.oflags&syscall.O_CREAT != 0, Exclusive: attr.oflags&syscall.O_EXCL != 0}
	switch {
	case attr.comp_mask != C.IBV_XRCD_INIT_ATTR_FD|C.IBV_XRCD_INIT_ATTR_OFLAGS:
		return status(fmt.Errorf("%w: an XRC domain needs fd and oflags, and comp_mask is %#x", verbs.ErrInvalid, attr.comp_mask))
	case attr.fd != -1:
		config.Path = fmt.Sprint("/proc/self/fd/", attr.fd)
	}
	inner, err := xrc.OpenDomain(ctx.hca, config)
	if err != nil {
		return status(err)
	}
	d := &domain{Domain: inner}
	out := allocate[C.struct_ibv_xrcd]()
	adopt(ctx, &d.object, out, nil)
	out.context = c
	return pointer(out, nil)
}

//export verbena_close_xrcd
func verbena_close_xrcd(c *C.struct_ibv_xrcd) C.long {
	return destroy(c, find[domain], func(d *domain) error { return d.Close() })
}

//export verbena_open_qp
func verbena_open_qp(_ *C.struct_ibv_context, attr *C.struct_ibv_qp_open_attr) C.long {
	const needed = C.IBV_QP_OPEN_ATTR_NUM | C.IBV_QP_OPEN_ATTR_XRCD | C.IBV_QP_OPEN_ATTR_TYPE
	if attr.comp_mask&^C.IBV_QP_OPEN_ATTR_CONTEXT != needed || attr.qp_type != C.IBV_QPT_XRC_RECV {
		return status(fmt.Errorf("%w: only an XRC receive QP can be opened, by its domain and its number", verbs.ErrInvalid))
	}
	d, err := find[domain](attr.xrcd)
	if err != nil {
		return status(err)
	}
	inner, err := d.OpenRecvQP(uint32(attr.qp_num))
	if err != nil {
		return status(err)
	}
	q := &qp{QP: inner}
	q.publish(d.context)
	if attr.comp_mask&C.IBV_QP_OPEN_ATTR_CONTEXT != 0 {
		copyPointer(&q.c.qp_context, &attr.qp_context)
	}
	return pointer(q.c, nil)
}
