//go:build linux && (amd64 || arm64)

package model

import (
	"github.com/verbena/verbena/internal/rig/fakekernel"
	"github.com/verbena/verbena/verbs/driver"
)

// scatterMode says which of a QP's short payloads arrive in their CQEs, from
// where the program has to copy them.
type scatterMode struct {
	receives  bool // messages
	responses bool // the results of reads and atomics
}

// scatterModeOf follows create_user_qp and configure_requester_scat_cqe.
func scatterModeOf(o *fakekernel.Object, flags uint32) scatterMode {
	asked := flags&qpScatter != 0
	return scatterMode{
		receives:  asked && (o.Type == driver.RC || o.Type == driver.UC),
		responses: asked && o.Type == driver.RC && (o.SignalAll || flags&qpAllowScatter != 0),
	}
}

// scatterable returns the length of a completion's payload if its QP, which may
// be gone, takes such payloads in CQEs. Otherwise it returns 0.
func scatterable(r *request, of *fakekernel.Object, wc *driver.WC) uint32 {
	if of == nil || wc.Status != driver.StatusSuccess {
		return 0
	}
	q, known := of.State.(*qp)
	switch {
	case !known:
	case wc.Op == driver.WCRecv && q.scatter.receives, wc.Op == driver.WCRead && q.scatter.responses:
		return wc.Len
	case q.scatter.responses && (r.wr.Op == driver.OpCompareSwap || r.wr.Op == driver.OpFetchAdd):
		return 8
	}
	return 0
}

// scatter moves a payload of n bytes from the request's buffers to the CQ's next
// entry, if it fits. Up to 32 bytes replace the first half of the CQE. Entries of
// 128 bytes also have room for 64 bytes before the CQE.
func (d *Device) scatter(q *cq, e *cqe, r *request, n uint32) {
	const inCQE, beforeCQE = 0x04, 0x08
	if n == 0 || n > q.stride/2 {
		return
	}
	ctx := q.object.Context
	payload := make([]byte, n)
	r.access(ctx, payload, ctx.Memory.Read)
	if n <= 32 {
		copy(e[:], payload)
		e[63] |= inCQE
	} else {
		_ = ctx.Memory.Write(q.entry(q.produced), payload) // fails only if the program has died
		e[63] |= beforeCQE
	}

	// A card leaves the buffers alone, but the backend has filled them. Spoil that
	// copy, so that a program which does not make its own cannot pass.
	if d.sharesBuffer(r) {
		return
	}
	for i := range payload {
		payload[i] ^= 0xff
	}
	r.access(ctx, payload, ctx.Memory.Write)
}

// sharesBuffer reports whether another request in the backend starts at the same
// address. What lies there may then be that one's payload.
func (d *Device) sharesBuffer(r *request) bool {
	for _, other := range d.inFlight {
		if len(other.wr.SGL) > 0 && other.wr.SGL[0].Addr == r.wr.SGL[0].Addr {
			return true
		}
	}
	return false
}
