package registry

import (
	"context"
	"iter"
	"slices"
	"time"
)

// Change is the arrival or the removal of a device.
type Change struct {
	_       struct{}
	Device  Info
	Removed bool
}

const watchInterval = 250 * time.Millisecond

// Watch follows the devices of [Default].
func Watch(ctx context.Context) iter.Seq2[Change, error] { return Default.Watch(ctx) }

// Watch yields an arrival for each device that is present, and then each
// change, until the context ends or the loop breaks. It looks four times a
// second. When a driver cannot list its devices, Watch yields the error once,
// and reports no removal until the listing works again.
func (r *Registry) Watch(ctx context.Context) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		tick := time.NewTicker(watchInterval)
		defer tick.Stop()
		var known []Info
		failing := false
		for {
			now, err := r.Devices(ctx)
			if ctx.Err() != nil || err != nil && !failing && !yield(Change{}, err) {
				return
			}
			failing = err != nil
			if failing {
				now = append(now, missing(known, now)...)
			}
			for _, info := range missing(known, now) {
				if !yield(Change{Device: info, Removed: true}, nil) {
					return
				}
			}
			for _, info := range missing(now, known) {
				if !yield(Change{Device: info}, nil) {
					return
				}
			}
			known = now
			select {
			case <-ctx.Done():
				return
			case <-tick.C:
			}
		}
	}
}

// missing returns the devices of a that are not in b.
func missing(a, b []Info) []Info {
	return slices.DeleteFunc(slices.Clone(a), func(x Info) bool {
		return slices.ContainsFunc(b, func(y Info) bool { return x.FullName() == y.FullName() })
	})
}
