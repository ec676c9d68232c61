//go:build ibverbs && linux && cgo

package ibverbs

import (
	"errors"
	"fmt"
	"sync"

	"github.com/verbena/verbena/verbs/driver"
)

// receivable holds the regions of a PD that a receive may name, for a provider
// that copies short messages to an SGE's address. Such a copy must land where the
// device would have put the message, and never in memory that is not registered.
type receivable struct {
	mu      sync.RWMutex
	regions map[uint32]extent // by local key
}

type extent struct{ addr, length uint64 }

var (
	errNotAtOwnAddress = fmt.Errorf("this provider takes the address in a receive for a pointer, "+
		"so a region with LocalWrite must be host memory at its own address; use Register: %w", errors.ErrUnsupported)
	errNotReceivable = fmt.Errorf("%w: an SGE has a wrong key, lies outside its region, or needs LocalWrite", driver.ErrInvalid)
)

func checkOwnAddress(config *driver.MRConfig) error {
	atOwnAddress := config.Kind != driver.MemoryDMABuf && config.IOVA == uint64(uintptr(config.Addr)) && config.Access&driver.ZeroBased == 0
	if config.Access&driver.LocalWrite != 0 && !atOwnAddress {
		return errNotAtOwnAddress
	}
	return nil
}

func (r *receivable) add(key uint32, config *driver.MRConfig) {
	if config.Access&driver.LocalWrite == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.regions[key] = extent{config.IOVA, config.Length}
}

// remove forgets a region if deregister succeeds. The lock spans that call, since
// the next region may get the same key.
func (r *receivable) remove(key uint32, deregister func() error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	err := deregister()
	if err == nil {
		delete(r.regions, key)
	}
	return err
}

// guard returns a post that stops at the first receive which the device would fail.
// If r is nil, it returns post.
func (r *receivable) guard(post func([]driver.RecvWR) (int, error)) func([]driver.RecvWR) (int, error) {
	if r == nil {
		return post
	}
	return func(wrs []driver.RecvWR) (int, error) {
		good := r.leading(wrs)
		n, err := post(wrs[:good])
		if err == nil && good < len(wrs) {
			err = errNotReceivable
		}
		return n, err
	}
}

// leading returns how many of the first requests lie within their regions.
func (r *receivable) leading(wrs []driver.RecvWR) int {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for i := range wrs {
		for _, sge := range wrs[i].SGL {
			region := r.regions[sge.LKey]
			offset := sge.Addr - region.addr
			if sge.Length > 0 && (offset > region.length || uint64(sge.Length) > region.length-offset) {
				return i
			}
		}
	}
	return len(wrs)
}
