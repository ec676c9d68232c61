package roce

import "time"

// The limits of the device.
const (
	MaxQP         = 1 << 18
	MaxQPDepth    = 1 << 15
	MaxSGE        = 32
	MaxInline     = 1024
	MaxCQ         = 1 << 18
	MaxCQDepth    = 1 << 22
	MaxSRQ        = 1 << 16
	MaxSRQDepth   = 1 << 18
	MaxPD         = 1 << 18
	MaxMR         = 1 << 20
	MaxMW         = 1 << 18
	MaxAH         = 1 << 20
	MaxMRSize     = 1 << 46
	MaxMessage    = 1 << 31
	MaxReadDepth  = 128
	MaxGroups     = 256
	MaxQPsInGroup = 256
)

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
	// MinTimeout is the shortest ACK timeout. A process is often off its
	// processor for longer than the shortest that can be asked for.
	MinTimeout = 8 * time.Millisecond
	// A message that asks for no ACK gets one after this long.
	lateACK = time.Millisecond
	// A QP that has lately lost packets probes for a lost one after this long,
	// and after twice as long each time, without waiting for its ACK timeout.
	firstProbe = 200 * time.Microsecond
	// lossMemory is for how many acknowledged packets "lately" lasts.
	lossMemory = 1 << 13
	// After maxStall with no answer, a QP gives its share of the budget back.
	maxStall = 70 * time.Millisecond
	// A QP that keeps getting RNR NAKs slows down to one try in maxRNRBackoff.
	maxRNRBackoff = 32 * time.Millisecond
)
