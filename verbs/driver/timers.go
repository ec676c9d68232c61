package driver

import "time"

// ACKTimeout returns the time that QPAttr.Timeout stands for, or 0 for "never".
func ACKTimeout(code uint8) time.Duration {
	if code == 0 {
		return 0
	}
	return 4096 * time.Nanosecond << (code & 31)
}

// RNRDelay returns the time that QPAttr.RNRTimer stands for. Codes 1 to 31 rise
// from 0.01 ms to 491.52 ms, and code 0 is the longest, 655.36 ms.
func RNRDelay(code uint8) time.Duration {
	const unit = 10 * time.Microsecond
	switch code &= 31; {
	case code == 0:
		return unit << 16
	case code == 1:
		return unit
	case code%2 == 0:
		return unit << (code / 2)
	default:
		return 3 * unit << (code/2 - 1)
	}
}
