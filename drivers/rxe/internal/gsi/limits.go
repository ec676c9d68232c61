package gsi

import "time"

const (
	// A message is sent again after firstRetry, and then after half as long again
	// each time, up to what responseCode stands for (4.3 s). The maxRetries of one
	// message take about 30 s.
	firstRetry   = 40 * time.Millisecond
	responseCode = 20
	maxRetries   = 15

	// serviceCode is how long a program may take to answer (69 s), and
	// maxServiceCode how long a peer's may (275 s).
	serviceCode    = 24
	maxServiceCode = 26

	// timeWaitSpan outlasts the retries of Linux, which take 69 s. Past
	// maxTimeWait IDs, one that ends is forgotten at once.
	timeWaitSpan = 75 * time.Second
	maxTimeWait  = 1 << 14

	// ackTimeoutCode is the QPs' timeout where the caller chose none (537 ms), as
	// on Linux. ackDelayCode is how long this device may take to send an ACK.
	ackTimeoutCode = 17
	ackDelayCode   = 15
	hopLimit       = 64

	firstFreePort, lastFreePort = 32768, 60999
)
