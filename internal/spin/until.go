package spin

import (
	"runtime"
	"time"
)

// Until calls done until it returns true or the budget is spent. It does not
// call it at all unless a P stays free: beside a spinner on the only P, a
// goroutine that the netpoller wakes waits 10 to 20 ms.
func Until(done func() bool) bool {
	defer spinners.Add(-1)
	if int(spinners.Add(1)) >= runtime.GOMAXPROCS(0) {
		return false
	}
	for range pureRounds {
		if done() {
			return true
		}
	}
	for start := time.Now(); time.Since(start) < budget; Yield() {
		if done() {
			return true
		}
	}
	return false
}
