package roce

import "github.com/verbena/verbena/verbs/driver"

// Window is a memory window.
type Window struct{ grant }

// bind is a bind request, with the driver's handles resolved.
type bind struct {
	window       *Window
	region       *Region
	addr, length uint64
	access       driver.Access
	key          uint32
}

// AllocWindow returns a window that is not bound.
func (e *Engine) AllocWindow(pd *PD, kind driver.MWType) *Window {
	w := &Window{grant{pd: pd, window: kind}}
	e.addGrant(&w.grant)
	return w
}

// FreeWindow unbinds a window and frees its key.
func (e *Engine) FreeWindow(w *Window) {
	w.unbind()
	e.keys.remove(w.key >> 8)
	w.pd = nil // a bind that is still queued must fail
}

func (g *grant) unbind() {
	if g.region != nil {
		g.region.windows--
	}
	g.region, g.mem, g.qp = nil, nil, nil
}

// bind carries out a bind request. It reports false, and changes nothing, if the
// request breaks a rule.
func (q *QP) bind(b *bind) bool {
	w := b.window
	switch {
	case w.pd != q.pd, b.key>>8 != w.key>>8, b.access&^(driver.RemoteAccess|driver.ZeroBased) != 0:
		return false
	case w.window == driver.MWType1 && b.access&driver.ZeroBased != 0:
		return false
	case w.window == driver.MWType2 && (w.region != nil || b.length == 0):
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
	if !ok {
		return false
	}
	w.unbind()
	w.key, w.access, w.base, w.mem, w.region, w.qp = b.key, b.access, b.addr, mem, b.region, q
	if b.access&driver.ZeroBased != 0 {
		w.base = 0
	}
	b.region.windows++
	return true
}

// invalidate unbinds the type 2 window that has the key. No other key can be
// invalidated, and a peer can do so only through the QP that the window serves.
func (q *QP) invalidate(pd *PD, key uint32, byPeer bool) bool {
	g := q.e.keys.get(key >> 8)
	if g == nil || g.key != key || g.pd != pd || g.window != driver.MWType2 || byPeer && g.qp != nil && g.qp != q {
		return false
	}
	g.unbind()
	return true
}
