package roce

import "time"

// Flow control. A socket buffer that overflows tells the sender nothing, so the
// sender keeps count. Each packet costs its payload and packetCost, which stands
// for the kernel's bookkeeping.
const (
	packetCost    = 512
	minWindow     = 16 << 10
	initialWindow = 128 << 10
	// burst is how much one QP sends in one round when no ACK paces it.
	burst = 64 << 10
	// A read is asked for in pieces of at most this many bytes and packets, since
	// the responder sends all that it is asked for at once.
	readPiece, readPiecePackets = 64 << 10, 64
)

// Timers.
const (
	// A message that asks for no ACK gets one after this long.
	lateACK = time.Millisecond
	// A QP that has lately lost packets probes for a lost one after this long,
	// and after twice as long each time, without waiting for its ACK timeout.
	firstProbe = 200 * time.Microsecond
	// lossMemory is for how many acknowledged packets "lately" lasts.
	lossMemory = 1 << 13
	// After maxStall with no answer, a QP gives its share of the budget back.
	maxStall = 70 * time.Millisecond
	// An ACK timeout this long is there to outlast a peer that is slow. So that it does
	// not delay the recovery from a loss, the QP probes once in each maxStall.
	longTimeout = 500 * time.Millisecond
)
