package roce

import (
	"github.com/verbena/verbena/drivers/rxe/internal/link"
	"github.com/verbena/verbena/verbs/driver"
)

// Peer is another device. The reliable QPs to it share a budget of bytes in
// flight, since they share its socket buffer or its ring.
type Peer struct {
	link    link.Link
	local   link.Local // the same link, if it is a local one
	budget  int
	flight  int
	waiting fifo // QPs that found the budget spent
}

// NewPeer returns a peer that is reached over the network.
func (e *Engine) NewPeer() *Peer { return &Peer{link: e.Network, budget: e.Budget} }

// UseLocal sends the peer's reliable traffic over l from now on.
func (p *Peer) UseLocal(l link.Local, budget int) { p.link, p.local, p.budget = l, l, budget }

// LosePeer is for a local peer that is known to have gone. Requests that wait
// for it fail at once, and later ones go over the network.
func (e *Engine) LosePeer(p *Peer) {
	p.link, p.local, p.budget = e.Network, nil, e.Budget
	for _, q := range e.qps.all {
		if q.peer == p && q.reliable && q.sending() && q.req.acked < q.req.high {
			e.count.retryExceeded++
			q.failRequest(driver.StatusRetryExceeded, "the peer's device has closed, or its process has ended")
		}
	}
}

// maxWindow leaves room for others when one QP's peer does not answer.
func (p *Peer) maxWindow() int { return p.budget / 3 * 2 }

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
func (e *Engine) admitWaiting(p *Peer) {
	for p.waiting.len() > 0 && p.flight < p.budget {
		q := p.waiting.pop()
		if q.waitsFor == p {
			q.waitsFor, q.admittedBy = nil, p
			e.schedule(q)
			return
		}
	}
}

// mayFly reports whether the QP's window and the peer's budget allow one more
// packet. If only the budget does not, the QP joins the line for it.
func (q *QP) mayFly() bool {
	r, p := &q.req, q.peer
	if flight := r.flight(); flight >= r.window || r.probing && flight > 0 {
		return false
	}
	if p.flight < p.budget && (p.waiting.len() == 0 || q.admittedBy == p) {
		return true
	}
	if q.waitsFor != p {
		q.waitsFor = p
		p.waiting.push(q)
		q.e.admitWaiting(p)
	}
	return false
}
