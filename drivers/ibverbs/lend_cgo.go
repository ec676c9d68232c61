//go:build ibverbs && linux && cgo

package ibverbs

import "unsafe"

// Every handle has a method of its own, or it would lend what it embeds.

func (h *hca) lend() (unsafe.Pointer, string)              { return unsafe.Pointer(h.c), "ibv_context" }
func (p *protectionDomain) lend() (unsafe.Pointer, string) { return unsafe.Pointer(p.pd), "ibv_pd" }
func (r *region) lend() (unsafe.Pointer, string)           { return unsafe.Pointer(r.mr), "ibv_mr" }
func (w *window) lend() (unsafe.Pointer, string)           { return unsafe.Pointer(w.mw), "ibv_mw" }
func (q *completionQueue) lend() (unsafe.Pointer, string)  { return unsafe.Pointer(q.cq), "ibv_cq" }
func (q *queuePair) lend() (unsafe.Pointer, string)        { return unsafe.Pointer(q.qp), "ibv_qp" }
func (s *sharedQueue) lend() (unsafe.Pointer, string)      { return unsafe.Pointer(s.srq), "ibv_srq" }
func (a *addressHandle) lend() (unsafe.Pointer, string)    { return unsafe.Pointer(a.ah), "ibv_ah" }
func (x *xrcDomain) lend() (unsafe.Pointer, string)        { return unsafe.Pointer(x.xrcd), "ibv_xrcd" }
