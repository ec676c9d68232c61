//go:build amd64 || arm64

package queue

import "sync/atomic"

// counter is stored by one goroutine and loaded by another. A store hands over
// all that was read and written before it.
type counter struct{ n uint32 }

func (c *counter) Load() uint32 { return atomic.LoadUint32(&c.n) }

func (c *counter) Store(n uint32) {
	if plainStoreReleases {
		c.n = n
	} else {
		atomic.StoreUint32(&c.n, n)
	}
}
