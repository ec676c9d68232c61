//go:build amd64 || arm64

package mlx

import (
	"os"
	"sync"
	"unsafe"

	"github.com/verbena/verbena/drivers/mlx/internal/queue"
	"github.com/verbena/verbena/drivers/uverbs"
)

// recordPool hands out doorbell records. The kernel pins the whole page of one,
// so they share pages, a cache line each. The pages last as long as the context.
type recordPool struct {
	context *uverbs.Context
	stride  int

	mu   sync.Mutex
	free []*queue.Record
}

func (p *recordPool) get() (*queue.Record, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.free) == 0 {
		page, err := p.context.Alloc(os.Getpagesize())
		if err != nil {
			return nil, err
		}
		for end := len(page); end >= p.stride; end -= p.stride {
			p.free = append(p.free, (*queue.Record)(unsafe.Pointer(&page[end-p.stride]))) // aligned, and outside the heap
		}
	}
	record := p.free[len(p.free)-1]
	p.free = p.free[:len(p.free)-1]
	*record = queue.Record{}
	return record, nil
}

func (p *recordPool) put(record *queue.Record) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.free = append(p.free, record)
}

// memory is what one object shares with the device.
type memory struct {
	ring   []byte
	record *queue.Record
}

// allocMemory returns zeroed memory for an object, and frees it with the object.
func (c *context) allocMemory(object *uverbs.Object, size int) (*memory, error) {
	record, err := c.records.get()
	if err != nil {
		return nil, err
	}
	m := &memory{record: record}
	onRelease(object, func() {
		c.Unmap(m.ring)
		c.records.put(record)
	})
	m.ring, err = c.Alloc(size)
	return m, err
}

// addresses returns the ring and the record as a command names them.
func (m *memory) addresses() (ring, record uint64) {
	return uverbs.Addr(m.ring), uint64(uintptr(unsafe.Pointer(m.record)))
}

// onRelease has release run when the object ends, before what was added earlier.
func onRelease(object *uverbs.Object, release func()) {
	earlier := object.Release
	object.Release = func() {
		release()
		if earlier != nil {
			earlier()
		}
	}
}
