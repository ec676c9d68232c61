//go:build linux && ibverbs

package main

// #include "verbs.h"
import "C"

import (
	"fmt"
	"math"
	"unsafe"

	"github.com/verbena/verbena/verbs"
)

// region is an ibv_mr.
type region struct {
	object
	*verbs.MR
}

func findRegion(c *C.struct_ibv_mr) (*region, error) {
	return check[region](c, func(c *C.struct_ibv_mr) C.uint32_t { return c.handle })
}

// regionAccess leaves out the flags that a device may ignore and verbs does not have.
func regionAccess(access C.uint) verbs.Access {
	const optional = 1<<30 - 1<<20
	return verbs.Access(access) &^ (optional&^verbs.RelaxedOrdering | C.IBV_ACCESS_HUGETLB)
}

//export verbena_reg_mr_iova2
func verbena_reg_mr_iova2(c *C.struct_ibv_pd, addr unsafe.Pointer, length C.size_t, iova C.uint64_t, access C.uint) C.long {
	p, err := findPD(c)
	if err != nil {
		return status(err)
	}
	if addr == nil || length > math.MaxInt64 || uintptr(addr) > math.MaxUint64-uintptr(length) {
		return status(fmt.Errorf("%w: a region of %d bytes at %p", verbs.ErrInvalid, length, addr))
	}
	mr, err := p.RegisterAt(unsafe.Slice((*byte)(addr), length), uint64(iova), regionAccess(access))
	if err != nil {
		return status(err)
	}
	return pointer(p.adoptRegion(mr, addr), nil)
}

//export verbena_reg_dmabuf_mr
func verbena_reg_dmabuf_mr(c *C.struct_ibv_pd, offset C.uint64_t, length C.size_t, iova C.uint64_t, fd, access C.int) C.long {
	p, err := findPD(c)
	if err != nil {
		return status(err)
	}
	mr, err := p.RegisterDMABuf(int(fd), uint64(offset), int(length), uint64(iova), regionAccess(C.uint(access)))
	if err != nil {
		return status(err)
	}
	out := p.adoptRegion(mr, nil)
	*union[uintptr](&out.addr) = uintptr(offset) // as libibverbs has it
	return pointer(out, nil)
}

func (p *pd) adoptRegion(mr *verbs.MR, addr unsafe.Pointer) *C.struct_ibv_mr {
	r := &region{object: object{pd: p}, MR: mr}
	c := allocate[C.struct_ibv_mr]()
	adopt(p.context, &r.object, c, nil)
	*c = C.struct_ibv_mr{
		context: p.context.c, pd: p.c, handle: r.handle,
		addr: addr, length: C.size_t(mr.Len()), lkey: C.uint32_t(mr.LKey()), rkey: C.uint32_t(mr.RKey()),
	}
	return c
}

//export verbena_dereg_mr
func verbena_dereg_mr(c *C.struct_ibv_mr) C.long {
	return destroy(c, findRegion, func(r *region) error { return r.Close() })
}
