package lab

import (
	"strings"
	"sync"
)

const (
	transcriptLimit = 64 << 20
	tailSize        = 32 << 10
)

// A transcript collects output, up to a limit. It is safe for concurrent use.
type transcript struct {
	mu      sync.Mutex
	text    strings.Builder
	dropped bool
}

func (t *transcript) add(p []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.dropped = t.dropped || t.text.Len()+len(p) > transcriptLimit; !t.dropped {
		t.text.Write(p)
	}
}

func (t *transcript) Write(p []byte) (int, error) {
	t.add(p)
	return len(p), nil
}

func (t *transcript) overflowed() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.dropped
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// tail returns as much of the end as is fit for a log.
func (t *transcript) tail() string {
	text := t.String()
	if len(text) > tailSize {
		return "[...]" + text[len(text)-tailSize:]
	}
	return text
}
