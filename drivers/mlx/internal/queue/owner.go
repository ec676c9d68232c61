//go:build amd64 || arm64

package queue

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/verbena/verbena/verbs/driver"
)

// Owner is the queues of a QP or of an XRC SRQ. Those that it lacks are nil.
type Owner struct {
	Send   *Send
	Recv   *Recv
	Shared *Shared
}

// Owners numbers the owners of one context. The device copies that user index
// into every CQE. The zero value is ready, and pollers take no lock.
type Owners struct {
	table atomic.Pointer[[]atomic.Pointer[Owner]] // replaced when it grows

	mu   sync.Mutex
	used uint32 // no index below it is free
}

// noIndex tells the kernel that there is none.
const noIndex = 1<<24 - 1

// Add returns the lowest free index, which stands for owner from now on.
func (o *Owners) Add(owner *Owner) (uint32, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.find(o.used) != nil {
		o.used++
	}
	if o.used == noIndex {
		return 0, fmt.Errorf("%w: a context has at most %d QPs and XRC SRQs", driver.ErrLimit, noIndex)
	}
	if table := o.table.Load(); table == nil || int(o.used) == len(*table) {
		grown := make([]atomic.Pointer[Owner], max(2*o.used, 64))
		for i := range o.used {
			grown[i].Store(o.find(i))
		}
		o.table.Store(&grown)
	}
	(*o.table.Load())[o.used].Store(owner)
	return o.used, nil
}

// Remove frees an index, which no CQ may hold any more.
func (o *Owners) Remove(index uint32) {
	o.mu.Lock()
	defer o.mu.Unlock()
	(*o.table.Load())[index].Store(nil)
	o.used = min(o.used, index)
}

func (o *Owners) find(index uint32) *Owner {
	if table := o.table.Load(); table != nil && int(index) < len(*table) {
		return (*table)[index].Load()
	}
	return nil
}
