//go:build linux && ibverbs

package main

// #include "verbs.h"
import "C"

import (
	"fmt"

	"github.com/verbena/verbena/verbs"
)

// window is an ibv_mw.
type window struct {
	object
	*verbs.MW
}

func findWindow(c *C.struct_ibv_mw) (*window, error) {
	return check[window](c, func(c *C.struct_ibv_mw) C.uint32_t { return c.handle })
}

//export verbena_alloc_mw
func verbena_alloc_mw(c *C.struct_ibv_pd, kind C.uint) C.long {
	p, err := findPD(c)
	if err != nil {
		return status(err)
	}
	mw, err := p.AllocMW(verbs.MWType(min(kind, 0xff)))
	if err != nil {
		return status(err)
	}
	w := &window{object: object{pd: p}, MW: mw}
	out := allocate[C.struct_ibv_mw]()
	adopt(p.context, &w.object, out, nil)
	*out = C.struct_ibv_mw{context: p.context.c, pd: c, handle: w.handle, rkey: C.uint32_t(mw.RKey()), _type: uint32(kind)}
	return pointer(out, nil)
}

//export verbena_dealloc_mw
func verbena_dealloc_mw(c *C.struct_ibv_mw) C.long {
	return destroy(c, findWindow, func(w *window) error { return w.Close() })
}

// verbena_bind_mw binds a window of type 1, whose next key the device chooses.
//
//export verbena_bind_mw
func verbena_bind_mw(c *C.struct_ibv_qp, mw *C.struct_ibv_mw, request *C.struct_ibv_mw_bind) C.long {
	q, err := find[qp](c)
	if err != nil {
		return status(err)
	}
	bind, err := translateBind(mw, &request.bind_info)
	if err != nil {
		return status(err)
	}
	wr := verbs.SendWR{ID: uint64(request.wr_id), Op: verbs.OpBindMW, Flags: q.send.flags(request.send_flags), Bind: &bind}
	if err := q.send.postOne(wr); err != nil {
		return status(err)
	}
	mw.rkey = C.uint32_t(bind.Window.RKey())
	return 0
}

// bindRequest is the member bind_mw of an ibv_send_wr.
type bindRequest struct {
	mw   *C.struct_ibv_mw
	rkey C.uint32_t
	info C.struct_ibv_mw_bind_info
}

// pendingBind is the room for a bind of a type 2 window.
type pendingBind struct {
	verbs.Bind
	key uint8
	c   *C.struct_ibv_mw
}

func (b *pendingBind) translate(request *bindRequest) (err error) {
	b.Bind, err = translateBind(request.mw, &request.info)
	if err != nil {
		return err
	}
	if b.Window.Type() != verbs.MWType2 {
		return fmt.Errorf("%w: a window of type 1 is bound with ibv_bind_mw", verbs.ErrInvalid)
	}
	b.key = uint8(request.rkey)
	b.Key = &b.key
	b.c = request.mw
	return nil
}

// showKeys gives each window that the first requests of wrs bind its new key. Programs
// that were written for a provider that does so, such as irdma, read it there.
func (q *sendQueue) showKeys(posted int) {
	if q.usedBinds == 0 {
		return
	}
	binds := q.binds
	for i := range q.wrs[:posted] {
		if q.wrs[i].Op == verbs.OpBindMW {
			b := binds[0]
			binds = binds[1:]
			b.c.rkey = C.uint32_t(b.Window.RKey()&^0xff | uint32(b.key))
		}
	}
}

func translateBind(mw *C.struct_ibv_mw, info *C.struct_ibv_mw_bind_info) (verbs.Bind, error) {
	w, err := find[window](mw)
	if err != nil {
		return verbs.Bind{}, err
	}
	// Providers ignore the rights that a window cannot have.
	access := verbs.Access(info.mw_access_flags) & (verbs.RemoteAccess | verbs.ZeroBased)
	bind := verbs.Bind{Window: w.MW, Length: int(info.length), Access: access}
	// An unbind reads no region. Programs give it a dummy, since some providers do.
	if info.mr == nil || info.length == 0 && w.Type() == verbs.MWType1 {
		return bind, nil
	}
	r, err := find[region](info.mr)
	if err != nil {
		return bind, err
	}
	bind.Region = r.MR
	bind.Offset = int(uint64(info.addr) - r.Addr())
	return bind, nil
}
