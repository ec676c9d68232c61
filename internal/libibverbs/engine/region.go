//go:build linux && ibverbs

package main

// #include "regions.h"
// #include "verbs.h"
import "C"

import (
	"errors"
	"fmt"
	"math"
	"os"
	"syscall"

	"github.com/verbena/verbena/internal/libibverbs/pinning"
	"github.com/verbena/verbena/verbs"
)

// region is an ibv_mr.
type region struct {
	object
	*verbs.MR
	pages *pinning.Region // nil if the device pins them
}

func findRegion(c *C.struct_ibv_mr) (*region, error) {
	return check[region](c, func(c *C.struct_ibv_mr) C.uint32_t { return c.handle })
}

// regionAccess leaves out the flags that a device may ignore and verbs does not have.
func regionAccess(flags C.uint) (verbs.Access, error) {
	const optional = 1<<30 - 1<<20
	const known = 1<<10 - 1 // up to the two rights to flush
	if unknown := flags &^ (known | optional); unknown != 0 {
		return 0, fmt.Errorf("%w: there is no access %#x", verbs.ErrInvalid, unknown)
	}
	return verbs.Access(flags) &^ (optional&^verbs.RelaxedOrdering | C.IBV_ACCESS_HUGETLB), nil
}

// regionMemory returns memory of the program's, which may not be mapped.
func regionMemory(addr C.uintptr_t, length C.size_t) ([]byte, error) {
	switch {
	case length == 0:
		return nil, nil
	case length > math.MaxInt64 || uint64(addr) > math.MaxUint64-uint64(length):
		return nil, fmt.Errorf("%w: %d bytes at %#x wrap around", verbs.ErrInvalid, length, addr)
	case uint64(addr) < uint64(os.Getpagesize()):
		return nil, fmt.Errorf("there is no memory at %#x: %w", addr, syscall.EFAULT)
	}
	return bytesAt(addr, int(length)), nil
}

//export verbena_reg_mr
func verbena_reg_mr(c *C.struct_ibv_pd, addr C.uintptr_t, length C.size_t, iova C.uint64_t, flags C.uint) C.long {
	p, err := findPD(c)
	if err != nil {
		return status(err)
	}
	access, err := regionAccess(flags)
	if err != nil {
		return status(err)
	}
	mem, err := regionMemory(addr, length)
	if err != nil {
		return status(err)
	}
	r := new(region)
	if uint64(iova) == uint64(addr) || length == 0 {
		r.MR, err = p.Register(mem, access)
	} else {
		r.MR, err = p.RegisterAt(mem, uint64(iova), access)
	}
	if err != nil {
		return status(err)
	}
	if err := r.keepPages(p.context.device); err != nil {
		return status(errors.Join(err, r.Close()))
	}
	return pointer(p.adoptRegion(r, uintptr(addr)), nil)
}

//export verbena_reg_dmabuf_mr
func verbena_reg_dmabuf_mr(c *C.struct_ibv_pd, offset C.uint64_t, length C.size_t, iova C.uint64_t, fd, flags C.int) C.long {
	p, err := findPD(c)
	if err != nil {
		return status(err)
	}
	access, err := regionAccess(C.uint(flags))
	if err != nil {
		return status(err)
	}
	mr, err := p.RegisterDMABuf(int(fd), uint64(offset), int(length), uint64(iova), access)
	if err != nil {
		return status(err)
	}
	return pointer(p.adoptRegion(&region{MR: mr}, uintptr(offset)), nil) // libibverbs shows the offset as the address
}

func (p *pd) adoptRegion(r *region, addr uintptr) *C.struct_ibv_mr {
	r.pd = p
	c := allocate[C.struct_ibv_mr]()
	adopt(p.context, &r.object, c, nil)
	c.context = p.context.c
	c.handle = r.handle
	*union[uintptr](&c.addr) = addr
	r.describe(c)
	return c
}

// describe fills in what a reregistration may change, but for the address.
func (r *region) describe(c *C.struct_ibv_mr) {
	c.pd = r.pd.c
	c.length = C.size_t(r.Len())
	c.lkey, c.rkey = C.uint32_t(r.LKey()), C.uint32_t(r.RKey())
}

//export verbena_rereg_mr
func verbena_rereg_mr(c *C.struct_ibv_mr, changes C.int, newPD *C.struct_ibv_pd, addr C.uintptr_t, length C.size_t, flags C.uint) C.long {
	r, err := findRegion(c)
	if err != nil {
		return status(err)
	}
	if changes == 0 {
		return status(fmt.Errorf("%w: the flags ask for no change", verbs.ErrInvalid))
	}
	p, access := r.pd, r.Access()
	var mem []byte
	if changes&C.IBV_REREG_MR_CHANGE_PD != 0 {
		p, err = findPD(newPD)
	}
	if changes&C.IBV_REREG_MR_CHANGE_ACCESS != 0 && err == nil {
		access, err = regionAccess(flags)
	}
	if changes&C.IBV_REREG_MR_CHANGE_TRANSLATION != 0 && err == nil {
		mem, err = regionMemory(addr, length)
	}
	if err != nil {
		return status(err)
	}
	if err := r.update(mem, func() error { return r.Reregister(p.PD, mem, access) }); err != nil {
		return status(err)
	}
	r.context.mu.Lock()
	defer r.context.mu.Unlock()
	r.pd.users--
	p.users++
	r.pd = p
	r.describe(c)
	if mem != nil {
		*union[uintptr](&c.addr) = uintptr(addr)
	}
	return 0
}

//export verbena_dereg_mr
func verbena_dereg_mr(c *C.struct_ibv_mr) C.long {
	return destroy(c, findRegion, (*region).deregister)
}

func (r *region) deregister() error { return r.update([]byte{}, r.Close) }
