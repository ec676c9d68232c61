package perf

import (
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/verbena/verbena/verbs"
)

// credits pace a stream of sends on iWARP, where one that finds no receive ends the
// connection. The server writes how many messages it has room for, counted from the
// first, into a word at the client.
type credits struct {
	word *verbs.MR // nil if the test needs no credits
	// At the client:
	sent uint32
	// At the server:
	qp      *verbs.QP
	remote  verbs.RemoteBuffer
	told    int64 // how many had arrived at the last write
	writing bool  // that write has not completed
}

const creditLen = 4

func (e *end) needsCredits() bool { return e.iwarp && (e.Test == SendBW || e.Test == SendRate) }

// creditLimit returns this end's word. The client's starts as the server's count of receives.
func (e *end) creditLimit() *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Pointer(&e.credits.word.Bytes()[0])) // a region is aligned, and the device writes it
}

// spendCredits waits until the server has room for n more messages.
func (e *end) spendCredits(n int) error {
	e.credits.sent += uint32(n)
	for int32(e.creditLimit().Load()-e.credits.sent) < 0 {
		e.qps[0].Context().Progress()
		if err := e.backoff.idle(e.ctx); err != nil {
			return err
		}
	}
	e.backoff.done()
	return nil
}

// takeCreditCompletion returns the completions without that of a write of credits.
func (e *end) takeCreditCompletion(wcs []verbs.WC) []verbs.WC {
	kept := wcs[:0]
	for _, wc := range wcs {
		if wc.Op == verbs.WCRecv {
			kept = append(kept, wc)
		} else {
			e.credits.writing = false
		}
	}
	return kept
}

// giveCredits tells the client of the receives that were replaced, with one write in
// flight at a time. It uses a QP that has had a message, as iWARP demands.
func (e *end) giveCredits(arrivals []verbs.WC) error {
	c := &e.credits
	if c.qp == nil && len(arrivals) > 0 {
		c.qp = e.qps[slices.IndexFunc(e.qps, func(qp *verbs.QP) bool { return qp.Num() == arrivals[0].QPN })]
	}
	if c.writing || c.told == e.arrived {
		return nil
	}
	c.writing = true
	c.told = e.arrived
	e.creditLimit().Store(uint32(e.arrived) + uint32(len(e.receives)))
	_, err := c.qp.PostSend(verbs.SendWR{Op: verbs.OpWrite, SGL: []verbs.SGE{c.word.SGE()}, Remote: c.remote})
	return err
}
