package roce

import "net/netip"

// peer is another device. The reliable QPs to it share a budget of bytes in
// flight, since they share its socket buffer.
type peer struct {
	addr    netip.AddrPort
	qps     int
	flight  int
	waiting fifo // QPs that found the budget spent
}

func (e *Engine) holdPeer(addr netip.AddrPort) *peer {
	p := e.peers[addr]
	if p == nil {
		p = &peer{addr: addr}
		e.peers[addr] = p
	}
	p.qps++
	return p
}

func (e *Engine) releasePeer(p *peer) {
	p.qps--
	if p.qps == 0 {
		delete(e.peers, p.addr)
	}
}

// maxWindow leaves room for others when one QP's peer does not answer.
func (e *Engine) maxWindow() int { return e.Budget / 3 * 2 }

// charge sets how much of the peer's budget the QP holds.
func (q *QP) charge(bytes int) {
	p := q.peer
	freed := bytes < q.req.charged
	p.flight += bytes - q.req.charged
	q.req.charged = bytes
	if freed {
		q.e.admitWaiting(p)
	}
}

// admitWaiting gives the next QP that waits for the budget its turn. That QP
// calls this again when it has had it.
func (e *Engine) admitWaiting(p *peer) {
	for p.waiting.len() > 0 && p.flight < e.Budget {
		q := p.waiting.pop()
		if q.waitsFor == p {
			q.waitsFor = nil
			q.admittedBy = p
			e.schedule(q)
			return
		}
	}
}

// windowOpen reports whether the QP's window and the peer's budget allow one more
// packet. If only the budget does not, the QP joins the line for it.
func (q *QP) windowOpen() bool {
	r, p := &q.req, q.peer
	if flight := r.flight(); flight >= r.window || r.probing && flight > 0 {
		return false
	}
	if p.flight < q.e.Budget && (p.waiting.len() == 0 || q.admittedBy == p) {
		return true
	}
	if q.waitsFor != p {
		q.waitsFor = p
		p.waiting.push(q)
		q.e.admitWaiting(p)
	}
	return false
}
