package pingpong

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/verbena/verbena/verbs"
)

// With -c, the C client puts a zero at the start of each page, and the C server
// looks for those. No page is smaller than this.
const pageSize = 4096

// ackTimeout is four times the C tools', so that a busy or emulated peer does
// not look dead.
const ackTimeout = 250 * time.Millisecond

// A player is one end. Its region is a row of slots: two for each QP to receive
// into, and then the client's message. The server answers out of the slot that
// it received into.
type player struct {
	Config
	pd       *verbs.PD
	cq       *verbs.CQ
	mr       *verbs.MR
	postRecv func(...verbs.RecvWR) (int, error)
	header   int // bytes before the payload in a slot
	lanes    []lane
	byQPN    map[uint32]*lane

	posted, sent, received int
}

// A lane is one QP.
type lane struct {
	qp      *verbs.QP
	ah      *verbs.AH
	peerQPN uint32
	sending bool
	next    int // the slot to send once the last send has completed, or noSlot
}

const noSlot = -1

func (p *player) ownSlot() int { return 2 * p.QPs }

func (p *player) slot(i int) []byte {
	size := p.header + p.Size
	return p.mr.Bytes()[i*size:][:size]
}

func (p *player) payload(i int) []byte { return p.slot(i)[p.header:] }

// list returns b as a scatter/gather list. Some devices read a length of 0 as 2 GiB.
func (p *player) list(b []byte) []verbs.SGE {
	if len(b) == 0 {
		return nil
	}
	return []verbs.SGE{p.mr.SliceOf(b)}
}

func (p *player) open(hca *verbs.Context) (err error) {
	if p.Type == UD {
		p.header = verbs.GRHLen
	}
	if p.pd, err = hca.AllocPD(); err != nil {
		return err
	}
	if p.cq, err = hca.CreateCQ(verbs.CQConfig{Depth: 3 * p.QPs}); err != nil {
		return err
	}
	if p.mr, err = p.pd.Alloc(max(1, (p.ownSlot()+1)*(p.header+p.Size)), verbs.LocalWrite); err != nil {
		return err
	}
	for i, message := 0, p.payload(p.ownSlot()); i < len(message); i++ {
		if i%pageSize != 0 {
			message[i] = byte(1 + i%251)
		}
	}
	config := verbs.QPConfig{
		Type: qpTypes[p.Type], SendCQ: p.cq, SendDepth: 2, RecvDepth: 2, SendSGE: 1, RecvSGE: 1,
		Port: p.Source.Port, GIDIndex: p.Source.GIDIndex,
	}
	if p.Type == SRQ {
		if config.SRQ, err = p.pd.CreateSRQ(verbs.SRQConfig{Depth: p.ownSlot(), MaxSGE: 1}); err != nil {
			return err
		}
		config.RecvDepth, config.RecvSGE = 0, 0
	}
	p.lanes, p.byQPN = make([]lane, p.QPs), map[uint32]*lane{}
	for i := range p.lanes {
		qp, err := p.pd.CreateQP(config)
		if err != nil {
			return err
		}
		p.lanes[i] = lane{qp: qp, next: noSlot}
		p.byQPN[qp.Num()] = &p.lanes[i]
	}
	if p.postRecv = p.lanes[0].qp.PostRecv; config.SRQ != nil {
		p.postRecv = config.SRQ.PostRecv
	}
	switch most := p.lanes[0].qp.Endpoint().MTU.Bytes(); {
	case p.Type == UD && p.Size > most:
		return fmt.Errorf("a UD message of %d bytes does not fit the port's MTU of %d", p.Size, most)
	case p.Type != UD && p.MTU > most:
		return fmt.Errorf("MTU %d is above the port's %d", p.MTU, most)
	}
	for i := range p.ownSlot() {
		if err := p.receiveInto(i); err != nil {
			return err
		}
	}
	return nil
}

// close drops errors: the outcome is known by now.
func (p *player) close() {
	if p.pd != nil {
		_ = p.pd.Close()
	}
	if p.cq != nil {
		_ = p.cq.Close()
	}
}

func (p *player) connect(l *lane, peer verbs.Endpoint) (err error) {
	if p.Type != UD {
		return l.qp.Connect(peer, verbs.WithMTU(verbs.MTUFor(p.MTU)), verbs.WithServiceLevel(p.ServiceLevel), verbs.WithACKTimeout(ackTimeout))
	}
	path := l.qp.PathTo(peer)
	path.ServiceLevel = p.ServiceLevel
	l.peerQPN = peer.QPN
	l.ah, err = p.pd.CreateAH(path)
	return err
}

func (p *player) receiveInto(slot int) error {
	if p.Check { // so that the last message cannot pass for the next
		for i, b := 0, p.payload(slot); i < len(b); i++ {
			b[i] = 0xff
		}
	}
	_, err := p.postRecv(verbs.RecvWR{ID: uint64(slot), SGL: p.list(p.slot(slot))})
	return err
}

// advance sends the lane's next message, if it has one and may.
func (p *player) advance(l *lane) error {
	if l.sending || l.next == noSlot || p.posted == p.Iterations {
		return nil
	}
	slot := l.next
	l.sending, l.next = true, noSlot
	p.posted++
	_, err := l.qp.PostSend(verbs.SendWR{
		ID: uint64(slot), Op: verbs.OpSend, SGL: p.list(p.payload(slot)),
		AH: l.ah, RemoteQPN: l.peerQPN, QKey: verbs.DefaultQKey, // the C tool's too
	})
	return err
}

func (p *player) play(parent context.Context) error {
	for i := 0; i < len(p.lanes) && !p.Server; i++ {
		p.lanes[i].next = p.ownSlot()
		if err := p.advance(&p.lanes[i]); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	watchdog := time.AfterFunc(p.Timeout, cancel)
	defer watchdog.Stop()
	var (
		wcs     [16]verbs.WC
		lastFed time.Time
	)
	for p.sent < p.Iterations || p.received < p.Iterations {
		n, err := p.cq.Wait(ctx, wcs[:])
		if errors.Is(err, context.Canceled) && parent.Err() == nil {
			return fmt.Errorf("nothing came for %v, after %d of %d messages; check that the ends agree on type, size, MTU and iterations",
				p.Timeout, p.received, p.Iterations)
		}
		for i := 0; i < n && err == nil; i++ {
			err = p.complete(&wcs[i])
		}
		if err = errors.Join(err, parent.Err()); err != nil {
			return err
		}
		if time.Since(lastFed) > p.Timeout/100 { // resetting a timer can wake a thread
			watchdog.Reset(p.Timeout)
			lastFed = time.Now()
		}
	}
	return nil
}

func (p *player) complete(wc *verbs.WC) (err error) {
	l, slot := p.byQPN[wc.QPN], int(wc.ID)
	switch {
	case l == nil || wc.ID > uint64(p.ownSlot()):
		return fmt.Errorf("the device completed a request that was not posted: QP %#x, ID %d", wc.QPN, wc.ID)
	case wc.Err() != nil:
		if err = l.qp.Err(); err == nil {
			err = wc.Err()
		}
		return fmt.Errorf("after %d of %d messages: %w", p.received, p.Iterations, err)
	case wc.Op == verbs.WCSend:
		l.sending = false
		if p.sent++; p.Server {
			err = p.receiveInto(slot)
		}
	default:
		p.received++
		if err := p.check(p.payload(slot), int(wc.Len)-p.header); err != nil {
			return fmt.Errorf("message %d: %w", p.received, err)
		}
		if l.next = slot; !p.Server {
			l.next, err = p.ownSlot(), p.receiveInto(slot)
		}
	}
	if err != nil {
		return err
	}
	return p.advance(l)
}

// check compares a whole message on the client. The server knows only what the
// C client promises.
func (p *player) check(got []byte, length int) error {
	want := p.payload(p.ownSlot())
	switch {
	case length != p.Size:
		return fmt.Errorf("it has %d bytes, not %d; give both ends the same size", length, p.Size)
	case !p.Check || bytes.Equal(got, want):
		return nil
	}
	step := 1
	if p.Server {
		step = pageSize
	}
	for i := 0; i < len(got); i += step {
		if got[i] != want[i] {
			return fmt.Errorf("invalid data: byte %d is %#02x, not %#02x (a C peer needs -c too)", i, got[i], want[i])
		}
	}
	return nil
}
