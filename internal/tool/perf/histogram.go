package perf

import (
	"math/bits"
	"time"
)

// Each power of two is split into 2^precision buckets.
const precision = 7

// A histogram counts durations in fixed space, however long a test runs.
type histogram struct {
	buckets [64 << precision]int64
	count   int64
	max     time.Duration
}

func (h *histogram) add(d time.Duration) {
	shift := max(0, bits.Len64(uint64(d))-precision-1)
	h.buckets[shift<<precision+int(d>>shift)]++
	h.count++
	h.max = max(h.max, d)
}

// percentile returns the middle of the bucket that holds it.
func (h *histogram) percentile(p int64) time.Duration {
	rank := (h.count*p + 99) / 100
	for i := range h.buckets {
		if rank -= h.buckets[i]; rank <= 0 {
			shift := max(0, i>>precision-1)
			return min(h.max, time.Duration(i-shift<<precision)<<shift+1<<shift/2)
		}
	}
	return h.max
}
