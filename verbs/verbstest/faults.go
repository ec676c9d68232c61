package verbstest

import (
	"time"

	"github.com/verbena/verbena/internal/faults"
)

// Drop loses that share of all packets, from 0 to 1, in both directions.
func (p *Pair) Drop(share float64) { p.impair(func(e *End) { e.network.Loss = share }) }

// Duplicate delivers that share of all packets twice.
func (p *Pair) Duplicate(share float64) { p.impair(func(e *End) { e.network.Duplication = share }) }

// Delay holds each packet for delay and a random part of jitter. Jitter reorders.
func (p *Pair) Delay(delay, jitter time.Duration) {
	p.impair(func(e *End) { e.network.Delay, e.network.Jitter = delay, jitter })
}

// Partition loses every packet, until Heal. A request fails with
// verbs.StatusRetryExceeded once it has used up its retries.
func (p *Pair) Partition() { p.impair(func(e *End) { e.cut = true }) }

// Heal undoes Drop, Duplicate, Delay, Partition and DropNext. Packets that are
// being held still arrive.
func (p *Pair) Heal() {
	p.impair(func(e *End) { e.cut, e.network = false, faults.Network{Seed: e.network.Seed} })
}

func (p *Pair) impair(change func(*End)) {
	p.A.impair(change, 0)
	p.B.impair(change, 0)
}

// DropNext loses the next n packets that arrive at this end. Another change to
// the network cancels it.
func (e *End) DropNext(n int) { e.impair(func(*End) {}, n) }

func (e *End) impair(change func(*End), dropNext int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change(e)
	network := e.network
	if network.DropNext = dropNext; e.cut {
		network.Loss = 1
	}
	e.faults.Impair(network)
}

// Remove pulls this end's device out: its calls fail with verbs.ErrRemoved, and
// its waiters wake with that. Its objects still have to be closed, and can be.
func (e *End) Remove() { e.faults.Remove() }

// Kill ends this end as if its process had died: with no word to the other end,
// whose requests fail with verbs.StatusRetryExceeded. Its objects are closed.
func (e *End) Kill() {
	e.Remove()
	e.failing.forget()
	if err := e.Context.Close(); err != nil {
		e.t.Errorf("verbstest: %v", err)
	}
}
