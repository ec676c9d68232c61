package shm

import (
	"sync/atomic"
	"unsafe"
)

// The version of the layout is part of the socket's name, so builds that differ in
// it do not meet, and use packets.
const layoutVersion = 5

// A link's memory has the two sides, and then the channels of both in turn. Only
// what is in use takes memory. All of it starts as zeros, and words are in the
// host's byte order.
const (
	line = 64
	// grain is a multiple of every page size.
	grain = 64 << 10

	slots       = 1024 // channels in each direction
	requestLen  = 320 << 10
	responseLen = 64 << 10
	slotLen     = 6 * grain
	linkLen     = grain + 2*slots*slotLen

	maxFiles = 128 // that one side can lend from
)

// apart keeps words that change often off the lines of those that rarely do. It is
// two lines long, because processors fetch lines in pairs.
type apart [2 * line]byte

// side is what one end of a link tells the other, and its bell.
type side struct {
	// awake is 1 while this side polls its bell. A peer that finds 0 makes it 1, and
	// writes to the socket.
	awake    atomic.Uint32
	joined   atomic.Uint32 // it has mapped the link
	leaving  atomic.Uint32 // it has closed the link, and not died
	refusing atomic.Uint32 // it takes only packets for now
	_        apart

	// The peer sets a bit in bell, and then that word's bit in summary.
	summary atomic.Uint64
	bell    [bellBits/64 + 1]atomic.Uint64
	_       apart

	offers [maxFiles]offer
	mapped [maxFiles]atomic.Uint64 // the IDs of the peer's offers that it has mapped
}

// The bits of a bell are, for each slot, one for the receiver of the peer's channel
// and one for the sender of this side's own, and then filesBit.
const (
	bellBits = 2 * slots
	filesBit = bellBits
)

func receiverBit(slot int) int { return 2 * slot }
func senderBit(slot int) int   { return 2*slot + 1 }

// offer names a file that the peer may map.
type offer struct {
	id    atomic.Uint64 // a serial number above the descriptor's, or 0
	inode atomic.Uint64
}

// channel is the start of a slot.
type channel struct {
	phase atomic.Uint32
	// The sender sets these before it opens the channel.
	from, to, psn uint32
	service, mtu  uint8
	rnrRetries    uint8

	// status is 0 until the receiver takes no more requests.
	status atomic.Uint32
	// rnr counts the tries that found no receive, above the receiver's RNR timer.
	rnr atomic.Uint32

	requests, responses ringState
}

// The phases of a slot. The sender frees it by giving its pages back.
const (
	phaseFree = iota
	phaseOpen
	phaseAttached // by the receiver
	phaseReleased // by the receiver, once the sender has closed it
)

// The statuses, besides the syndromes of fatal NAKs.
const (
	statusUsePackets = 1
	statusNoReceive  = 2 // the RNR retries have run out
)

// ringState is what the two ends of a ring tell each other.
type ringState struct {
	// recalled is set when the writer takes its loans back. A sender does so by
	// closing its channel.
	recalled atomic.Uint32
	// waiting is set by a writer that wants to be told of the reader's next step.
	waiting atomic.Uint32
	// polled is 1 while the reader polls the ring, and needs no bell.
	polled atomic.Uint32
	_      apart

	// tail is the reader's position. That of requests has the next PSN above it.
	tail atomic.Uint64
	// copying is set while the reader copies a payload that was lent.
	copying atomic.Uint32
	_       apart
}

// ringStart is where the frames of each ring start, clear of the channel's words.
const ringStart = (int(unsafe.Sizeof(channel{})) + line - 1) &^ (line - 1)

// overlay returns the words at the start of mem, which is aligned for them.
func overlay[T any](mem []byte) *T {
	var t T
	return (*T)(unsafe.Pointer(&mem[:unsafe.Sizeof(t)][0]))
}
