//go:build !linux

package bridge

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

func mapShared(int, int) ([]byte, error) {
	return nil, fmt.Errorf("shared memory needs Linux: %w", errors.ErrUnsupported)
}

// No other process has the ring, so nothing ends the sleep.
func sleepOn(_ *atomic.Uint32, _ uint32, limit time.Duration) (timedOut bool) {
	time.Sleep(limit)
	return true
}

func wakeAll(*atomic.Uint32) {}
