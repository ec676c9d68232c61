package hostport

import (
	"context"
	"fmt"
	"net/netip"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/verbena/verbena/cm/driver"
)

// peer answers each attempt with err, after that long.
type peer struct {
	addr  string
	after time.Duration
	err   error
	final bool
}

func TestTry(t *testing.T) {
	silent := func(addr string) peer { return peer{addr: addr, after: 35 * time.Second, err: driver.ErrUnreachable} }
	const a, b, c = "192.0.2.1", "192.0.2.2", "192.0.2.3"
	for name, test := range map[string]struct {
		peers    []peer
		deadline time.Duration
		attempts []string
		err      error
	}{
		"a refusal leads on at once": {
			peers:    []peer{{addr: a, err: syscall.ECONNREFUSED}, {addr: b}, {addr: c}},
			attempts: []string{a + " 0s", b + " 0s"},
		},
		"a final error does not": {
			peers:    []peer{{addr: a, err: syscall.ECONNREFUSED, final: true}, {addr: b}},
			attempts: []string{a + " 0s"}, err: syscall.ECONNREFUSED,
		},
		"the error is the first of an address with a route": {
			peers:    []peer{{addr: a, err: driver.ErrNoRoute}, {addr: b, err: syscall.ECONNREFUSED}, {addr: c, err: syscall.EMFILE}},
			attempts: []string{a + " 0s", b + " 0s", c + " 0s"}, err: syscall.ECONNREFUSED,
		},
		"silence leads on after a turn": {
			peers:    []peer{silent(a), {addr: b}},
			attempts: []string{a + " 0s", b + " 1s"},
		},
		"a deadline is shared out": {
			peers: []peer{silent(a), silent(b), {addr: c}}, deadline: 300 * time.Millisecond,
			attempts: []string{a + " 0s", b + " 100ms", c + " 200ms"},
		},
		"the deadline ends it": {
			peers: []peer{silent(a), silent(b)}, deadline: time.Second,
			attempts: []string{a + " 0s", b + " 500ms"}, err: context.DeadlineExceeded,
		},
		"the last one left has no limit": {
			peers:    []peer{{addr: a, after: 30 * time.Second}, {addr: b, err: syscall.ECONNREFUSED}},
			attempts: []string{a + " 0s", b + " 1s", a + " 1s"},
		},
		"a slow one is reached beside a silent one": {
			peers:    []peer{silent(a), {addr: b, after: 3 * time.Second}},
			attempts: []string{a + " 0s", b + " 1s", a + " 2s", b + " 6s"},
		},
		"the drivers give up in the end": {
			peers:    []peer{silent(a), silent(b)},
			attempts: []string{a + " 0s", b + " 1s", a + " 2s", b + " 6s", a + " 10s", b + " 26s", a + " 42s", b + " 1m17s"},
			err:      driver.ErrUnreachable,
		},
		"a slow listener on localhost is asked once": {
			peers:    []peer{{addr: "127.0.0.1", after: 30 * time.Second}, {addr: "::1"}},
			attempts: []string{"127.0.0.1 0s"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx := t.Context()
				if test.deadline != 0 {
					limited, cancel := context.WithTimeout(ctx, test.deadline)
					defer cancel()
					ctx = limited
				}
				attempts, err := try(ctx, test.peers)
				assert.Equal(t, test.attempts, attempts)
				assert.ErrorIs(t, err, test.err)
			})
		})
	}
}

// try returns whom Try has asked, and when.
func try(ctx context.Context, peers []peer) (attempts []string, err error) {
	var remotes []netip.AddrPort
	for i, p := range peers {
		remotes = append(remotes, netip.AddrPortFrom(netip.MustParseAddr(p.addr), uint16(i)))
	}
	start := time.Now()
	err = Try(ctx, remotes, func(ctx context.Context, remote netip.AddrPort) (bool, error) {
		p := peers[remote.Port()]
		attempts = append(attempts, fmt.Sprint(p.addr, " ", time.Since(start)))
		select {
		case <-time.After(p.after):
			return p.final, p.err
		case <-ctx.Done():
			return false, ctx.Err()
		}
	})
	return attempts, err
}
