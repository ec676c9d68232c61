// Package liveness holds what packages cm and rsocket share about peers that
// are dead or silent: how to tell which from a QP's failure, and how long Close
// may wait for one.
package liveness

import (
	"errors"
	"sync"
	"time"

	"github.com/verbena/verbena/verbs"
)

// Verdict is what a QP's failure says of its peer.
type Verdict uint8

const (
	// Unknown means that the QP has not failed, or for another reason than its peer's absence.
	Unknown Verdict = iota
	// Dead means that the device has evidence, such as ICMP, that the peer's QP has gone.
	Dead
	// Silent means that the retries ran out.
	Silent
)

// Judge returns the QP's failure, or nil if none is known, and what that says of
// the peer.
func Judge(qp *verbs.QP) (Verdict, *verbs.QPError) {
	failure, _ := errors.AsType[*verbs.QPError](qp.Err())
	if failure == nil || failure.Status != verbs.StatusRetryExceeded {
		return Unknown, failure
	}
	// A device that has evidence says what it is, and does not use up the retries.
	if failure.Detail != "" {
		attr, err := qp.Query()
		if failure.Retries < int(attr.Retries) || err != nil && failure.Retries == 0 {
			return Dead, failure
		}
	}
	return Silent, failure
}

const (
	// gracePeriod lets a last message be sent again a few times.
	gracePeriod = 200 * time.Millisecond
	// gracePause is how long no Close waits after one has waited in vain.
	gracePause = 5 * time.Second
)

// Grace rations the time that Close waits for a peer to confirm. No kernel sends a
// lost message again for a process that has exited, so a short wait is worth it.
// But a program that closes a thousand connections to a silent peer, one after
// another, must not wait a thousand times. The zero value is ready for use.
type Grace struct {
	mu     sync.Mutex
	missed time.Time
}

// Wait calls confirmed with how long that may wait, which may be 0, and returns
// its result.
func (g *Grace) Wait(confirmed func(within time.Duration) bool) bool {
	g.mu.Lock()
	paused := !g.missed.IsZero() && time.Since(g.missed) < gracePause
	g.mu.Unlock()
	if paused {
		return confirmed(0)
	}
	if confirmed(gracePeriod) {
		return true
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.missed = time.Now()
	return false
}
