//go:build linux && (amd64 || arm64)

package model

import (
	"errors"
	"fmt"
)

// Tape makes the device record requests instead of carrying them out, and play
// prepared completions, so that two drivers can be compared.
type Tape struct {
	// Completions are delivered one batch for each poll doorbell.
	Completions [][]Completion
	// Log has a line for each ring created, each doorbell, and each WQE.
	Log []string
}

func (t *Tape) note(format string, args ...any) {
	if t != nil {
		t.Log = append(t.Log, fmt.Sprintf(format, args...))
	}
}

// record logs the WQEs just fetched, and frees their slots. It also wipes them,
// because the C provider leaves the fields that a request does not use as they were.
func (t *Tape) record(q *queue, wqes [][]byte) (err error) {
	for i, wqe := range wqes {
		index := q.wrap(q.next + uint32(i-len(wqes)))
		t.note("WQE %d: %x", index, wqe)
		err = errors.Join(err, q.memory.Write(q.slot(index), make([]byte, q.size)))
	}
	q.free()
	return err
}

func (t *Tape) play(cq *queue) (err error) {
	if t == nil || len(t.Completions) == 0 {
		return nil
	}
	for i := range t.Completions[0] {
		err = errors.Join(err, cq.produce(t.Completions[0][i].encode()))
	}
	t.Completions = t.Completions[1:]
	return err
}
