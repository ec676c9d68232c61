package main

import "time"

// timeCalls warms up for a tenth of d, then repeats call for d, and returns the
// microseconds that one took.
func timeCalls(d time.Duration, call func() error) (float64, error) {
	if _, err := repeatUntil(time.Now().Add(d/10), call); err != nil {
		return 0, err
	}
	start := time.Now()
	n, err := repeatUntil(start.Add(d), call)
	return microseconds(time.Since(start), n), err
}

func microseconds(total time.Duration, calls int) float64 {
	return total.Seconds() * 1e6 / float64(calls)
}

// repeatUntil calls at least once, and returns how often. Reading the clock
// would show in a short call, so it does that whenever the count has grown by
// a 64th, and overshoots by about as much.
func repeatUntil(end time.Time, call func() error) (int, error) {
	for n := 0; ; {
		for range n/64 + 1 {
			if err := call(); err != nil {
				return n, err
			}
			n++
		}
		if !time.Now().Before(end) {
			return n, nil
		}
	}
}
