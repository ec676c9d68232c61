package cm

import (
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	watchInterval = 500 * time.Millisecond
	// watchPerConn slows the rounds of a device with many connections. To query a QP
	// is a command to an adapter's firmware, which can take 100 µs.
	watchPerConn = 2 * time.Millisecond
)

// watcher looks at the QPs of a device's connections, from one timer. A QP of a
// kernel device that runs out of retries raises no event, and its owner may not be
// polling.
type watcher struct {
	mu    sync.Mutex
	conns map[*Conn]struct{}
	timer *time.Timer // nil unless it is set, or a round is under way
}

func (w *watcher) add(c *Conn) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.conns == nil {
		w.conns = map[*Conn]struct{}{}
	}
	w.conns[c] = struct{}{}
	if w.timer == nil {
		w.timer = time.AfterFunc(watchInterval, w.round)
	}
}

func (w *watcher) remove(c *Conn) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.conns, c)
	if len(w.conns) == 0 && w.timer != nil && w.timer.Stop() {
		w.timer = nil
	}
}

func (w *watcher) round() {
	w.mu.Lock()
	conns := slices.Collect(maps.Keys(w.conns))
	w.mu.Unlock()
	for _, c := range conns {
		c.stopIfFailed()
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.conns) == 0 {
		w.timer = nil
		return
	}
	w.timer.Reset(max(watchInterval, time.Duration(len(w.conns))*watchPerConn))
}
