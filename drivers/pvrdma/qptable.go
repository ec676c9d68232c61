//go:build linux && (amd64 || arm64)

package pvrdma

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/verbena/verbena/drivers/pvrdma/internal/device"
	"github.com/verbena/verbena/verbs/driver"
)

// qpTable finds the number of the QP that a CQE names. Pollers read it without
// a lock, while other QPs come and go.
type qpTable struct {
	mu      sync.Mutex
	removed sync.Cond
	// An entry is present | handle<<32 | QPN, in one word so that it is never seen in part.
	entries [(device.CQEHandleMask + 1) / chunk]atomic.Pointer[[chunk]atomic.Uint64]
}

const (
	chunk   = 256
	present = 1 << 63
)

func newQPTable() *qpTable {
	t := new(qpTable)
	t.removed.L = &t.mu
	return t
}

// entry returns nil if no handle near this one was ever added.
func (t *qpTable) entry(handle uint32) *atomic.Uint64 {
	if entries := t.entries[handle&device.CQEHandleMask/chunk].Load(); entries != nil {
		return &entries[handle%chunk]
	}
	return nil
}

func (t *qpTable) number(handle uint32) (qpn uint32, ok bool) {
	if entry := t.entry(handle); entry != nil {
		value := entry.Load()
		return uint32(value), value != 0
	}
	return 0, false
}

func (t *qpTable) add(handle, qpn uint32) error {
	if handle > device.HandleMask {
		return fmt.Errorf("pvrdma: the device has given QP handle %#x, which no doorbell can name", handle)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.entry(handle) == nil {
		t.entries[handle&device.CQEHandleMask/chunk].Store(new([chunk]atomic.Uint64))
	}
	entry := t.entry(handle)
	for entry.Load() != 0 {
		if other := uint32(entry.Load()>>32) & device.HandleMask; other != handle {
			return fmt.Errorf("%w: completions could not tell QP handle %#x from %#x", driver.ErrLimit, handle, other)
		}
		// The device reuses a handle as soon as its QP is destroyed. The goroutine
		// that did that has yet to clean out the CQs.
		t.removed.Wait()
	}
	entry.Store(present | uint64(handle)<<32 | uint64(qpn))
	return nil
}

func (t *qpTable) remove(handle uint32) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.entry(handle).Store(0)
	t.removed.Broadcast()
}
