package hostport

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/verbena/verbena/cm/driver"
)

const (
	// firstTurn is how long an address may be silent before the next is tried.
	firstTurn = time.Second
	// Each round gives the silent addresses turnGrowth times as long, until the
	// drivers give up by themselves.
	turnGrowth = 4
	maxTurn    = time.Hour
)

// Attempt tries one address until ctx ends. It sets final for an error that no
// other address can mend.
type Attempt func(ctx context.Context, remote netip.AddrPort) (final bool, err error)

// Try calls attempt for each address until one succeeds. If none does, it returns
// the first error, preferring one of an address that has a route.
//
// Attempts never overlap: a peer takes a second request for one QP as a sign that
// the first is stale, and a program, unlike a kernel, acts on each request. So a
// silent address has only a turn, which is at most its share of ctx's deadline,
// and gets a longer one once the others have had theirs.
func Try(ctx context.Context, remotes []netip.AddrPort, attempt Attempt) error {
	var first error
	waiting := remotes
	for turn := firstTurn; len(waiting) > 0; turn = min(turn*turnGrowth, maxTurn) {
		var silent []netip.AddrPort
		for i, remote := range waiting {
			limited, cancel := limit(ctx, turn, remote, waiting[i+1:], len(silent))
			final, err := attempt(limited, remote)
			turnOver := limited.Err() != nil && errors.Is(err, context.DeadlineExceeded)
			cancel()
			switch {
			case err == nil || final:
				return err
			case ctx.Err() != nil && errors.Is(err, ctx.Err()):
				return err
			case ctx.Err() != nil:
				return errors.Join(ctx.Err(), err)
			case turnOver:
				silent = append(silent, remote)
			case first == nil || errors.Is(first, driver.ErrNoRoute) && !errors.Is(err, driver.ErrNoRoute):
				first = err
			}
		}
		waiting = silent
	}
	return first
}

// limit bounds the turn of remote, if that is to the good of other addresses:
// those later in this round, or a number of silent ones that await the next.
func limit(ctx context.Context, turn time.Duration, remote netip.AddrPort, later []netip.AddrPort, silent int) (context.Context, context.CancelFunc) {
	others := len(later) + silent
	// Where 127.0.0.1 is silent, the listener is slow, and ::1 would be the same one.
	localhost := others == 1 && len(later) == 1 && remote.Addr() == loopback4 && later[0].Addr() == netip.IPv6Loopback()
	if others == 0 || localhost {
		return ctx, func() {}
	}
	if deadline, ok := ctx.Deadline(); ok {
		left := time.Until(deadline)
		turn = min(turn, left/time.Duration(1+len(later)))
		if turn >= left {
			return ctx, func() {}
		}
	}
	return context.WithTimeout(ctx, turn)
}
