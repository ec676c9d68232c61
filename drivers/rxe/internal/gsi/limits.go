package gsi

import "time"

const (
	// A message is sent again after firstRetry, and then after twice as long each time,
	// up to lastRetry, which responseCode (4.3 s) covers. The last of its maxRetries
	// comes after 33 s, so a peer may be cut off for 30.
	firstRetry   = 40 * time.Millisecond
	lastRetry    = 3500 * time.Millisecond
	responseCode = 20
	maxRetries   = 15
	// searchTime is as long, for a listener on this host whose process is stopped.
	searchTime = 39 * time.Second

	// serviceCode is how long a program may take to answer (69 s), and
	// maxServiceCode how long a peer's may (275 s).
	serviceCode    = 24
	maxServiceCode = 26

	// timeWaitSpan outlasts the retries of Linux, which take 69 s. Past
	// maxTimeWait IDs, one that ends is forgotten at once.
	timeWaitSpan = 75 * time.Second
	maxTimeWait  = 1 << 14

	// Where the caller chose no timeout, a request names ackTimeoutCode (537 ms), as on
	// Linux: an adapter waits that long to repair a lost tail. This device repairs losses
	// sooner, so with all 7 retries its own QPs take longTimeoutCode (4.3 s, 34 s in all).
	ackTimeoutCode  = 17
	longTimeoutCode = 20
	allRetries      = 7
	// exactTimeout, in the field of an EE context, marks a timeout that the caller chose.
	exactTimeout = 0x564254
	// Linux takes a timeout of 0 in a request for 8 µs, where a QP takes it for "never".
	// So the request names longestTimeoutCode (2.4 h), and is marked with endlessTimeout.
	endlessTimeout     = 0x564255
	longestTimeoutCode = 31
	// ackDelayCode is how long this device may take to send an ACK.
	ackDelayCode = 15
	hopLimit     = 64

	// The top bits of a communication ID are the home slot of its device.
	idSlotShift = 22

	firstFreePort, lastFreePort = 32768, 60999
)
