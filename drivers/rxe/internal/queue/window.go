package queue

import (
	"sync"

	"github.com/verbena/verbena/verbs/driver"
)

// Window is a memory window.
type Window struct {
	kind driver.MWType

	// mu guards the grant and qp. It is held during each access through the window,
	// so that none is under way, in any lane, once the window has been unbound.
	mu sync.Mutex
	grant
	qp *QP // the only one that a type 2 window serves
}

// bind is a bind request, with the driver's handles resolved.
type bind struct {
	window       *Window
	region       *Region
	addr, length uint64
	access       driver.Access
	key          uint32
}

// AllocWindow returns a window that is not bound.
func (s *Shared) AllocWindow(pd *PD, kind driver.MWType) *Window {
	w := &Window{kind: kind}
	w.grant = grant{window: w, pd: pd}
	s.publish(&w.grant)
	return w
}

// FreeWindow unbinds a window and frees its key.
func (s *Shared) FreeWindow(w *Window) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.unbind()
	s.keys.Remove(w.key >> 8)
	w.pd = nil // a bind that is still queued must fail
}

func (w *Window) unbind() {
	if w.region != nil {
		w.region.windows.Add(-1)
	}
	w.region = nil
	w.mem = nil
	w.qp = nil
}

// bind carries out a bind request. It reports false, and changes nothing, if the
// request breaks a rule.
func (q *QP) bind(b *bind) bool {
	w := b.window
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.pd != q.pd, b.key>>8 != w.key>>8, b.access&^(driver.RemoteAccess|driver.ZeroBased) != 0:
		return false
	case w.kind == driver.MWType1 && b.access&driver.ZeroBased != 0:
		return false
	case w.kind == driver.MWType2 && (w.region != nil || b.length == 0):
		return false
	case b.length == 0:
		w.unbind()
		w.key = b.key
		return true
	case b.region == nil:
		return false
	}
	need := driver.WindowBind
	if b.access&(driver.RemoteWrite|driver.RemoteAtomic) != 0 {
		need |= driver.LocalWrite
	}
	mem, ok := b.region.span(q.pd, b.region.key, b.addr, b.length, need)
	if !ok || !b.region.addWindow() {
		return false
	}
	w.unbind()
	w.key = b.key
	w.access = b.access
	w.base = b.addr
	if b.access&driver.ZeroBased != 0 {
		w.base = 0
	}
	w.mem = mem
	w.region = b.region
	w.qp = q
	return true
}

// addWindow keeps the region from being deregistered, unless it has been.
func (r *Region) addWindow() bool {
	for {
		n := r.windows.Load()
		if n == deregistered {
			return false
		}
		if r.windows.CompareAndSwap(n, n+1) {
			return true
		}
	}
}

// invalidate unbinds the type 2 window that has the key. No other key can be
// invalidated, and a peer can do so only through the QP that the window serves.
func (q *QP) invalidate(pd *PD, key uint32, byPeer bool) bool {
	g := q.Group.keys.At(key >> 8)
	if g == nil || g.window == nil {
		return false
	}
	w := g.window
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.key != key || w.pd != pd || w.kind != driver.MWType2 || byPeer && w.qp != nil && w.qp != q {
		return false
	}
	w.unbind()
	return true
}
