package rsocket

import (
	"errors"
	"time"

	"github.com/verbena/verbena/verbs"
)

// inbox is the receive buffer: two segments, which the peer fills in turn. One
// that has been read is granted again, or replaced by one of another size. A grant
// cannot be taken back, so that is the only moment at which the size can change.
type inbox struct {
	memory   *memory
	segments [slotCount]span // grant number n is in segments[n%slotCount]
	tuner    tuner

	// These count segments.
	grants, finished uint64
	// These count bytes, and never wrap.
	read, arrived, granted uint64
	// at is how much of the oldest segment has been read.
	at int
}

func (in *inbox) readable() bool { return in.read < in.arrived }

// room is how much more the peer may send.
func (in *inbox) room() uint64 { return in.granted - in.arrived }

// betweenSegments reports whether the peer's data ends exactly where a segment
// does, which is the sign that it has run out of grants.
func (in *inbox) betweenSegments() bool { return in.at == 0 && in.finished > 0 && !in.readable() }

// take copies out what has arrived.
func (in *inbox) take(p []byte) int {
	p = p[:min(uint64(len(p)), in.arrived-in.read)]
	for rest := p; len(rest) > 0; {
		segment := in.segments[in.finished%slotCount]
		n := copy(rest, segment.bytes()[in.at:])
		rest = rest[n:]
		in.at += n
		if in.at == segment.length {
			in.at = 0
			in.finished++
		}
	}
	in.read += uint64(len(p))
	return len(p)
}

func (in *inbox) grantDue() bool { return in.grants-in.finished < slotCount }

// grant returns the next segment for the peer to fill.
func (in *inbox) grant() (verbs.RemoteBuffer, error) {
	m := in.memory
	i := int(in.grants % slotCount)
	if !m.fixed && in.grants >= slotCount {
		in.tuner.segmentRead(time.Now())
	}
	old := in.segments[i]
	next := span{mr: m.in, offset: headerLen + i*m.size/2, length: m.size / 2}
	if in.tuner.doublings > 0 {
		next = in.grownSegment(old)
	}
	in.segments[i] = next
	in.grants++
	in.granted += uint64(next.length)
	var err error
	if next != old {
		err = m.free(old)
	}
	return next.mr.Remote().Slice(next.offset, next.length), err
}

// grownSegment returns a segment of the size that the tuner asks for, or else old.
func (in *inbox) grownSegment(old span) span {
	// Programs write in powers of two. With a segment that is a little shorter, a
	// pause between their writes rarely falls between segments.
	const skew = 64
	length := in.memory.size/2<<in.tuner.doublings - skew
	if length == old.length {
		return old
	}
	next, ok := in.memory.grow(length, inAccess)
	if !ok {
		in.tuner.doublings--
		return old
	}
	return next
}

func (in *inbox) close() error {
	return errors.Join(in.memory.free(in.segments[0]), in.memory.free(in.segments[1]))
}

const (
	// tunerPeriod is how many segments the tuner watches before it decides.
	tunerPeriod = 8
	// The buffer doubles if the reader spent more than this share of a period
	// between segments.
	stallShare = 8
	// A period ends early, after each slot has been used once, if the reader has waited
	// for longStall. On a long path the buffer then keeps up with the congestion window.
	longStall = 4 * time.Millisecond
	// A longer wait than maxStall is a peer with nothing to say, and no round trip.
	maxStall = 500 * time.Millisecond
	// The buffer halves if a period took slowPeriod, and it was not the limit.
	slowPeriod = 2 * time.Second
	// maxDoublings takes the default buffer to maxGrownSize.
	maxDoublings = 6
	maxGrownSize = defaultBufferSize << maxDoublings
)

// tuner sizes the receive buffer to the path. The buffer is too small if the
// reader often waits between segments, for the round trip that a grant takes. A
// slow reader never waits, and one with a slow writer waits inside segments.
type tuner struct {
	doublings int
	began     time.Time     // this period
	segments  int           // read in this period
	stalled   time.Duration // in this period
}

// stall records that the reader has waited between segments.
func (t *tuner) stall(d time.Duration) {
	if d < maxStall {
		t.stalled += d
	}
}

func (t *tuner) segmentRead(now time.Time) {
	if t.began.IsZero() {
		t.began = now
		return
	}
	t.segments++
	took := now.Sub(t.began)
	limits := t.stalled > took/stallShare
	if t.segments < tunerPeriod && (t.segments < slotCount || t.stalled < longStall || !limits) {
		return
	}
	switch {
	case limits:
		t.doublings = min(t.doublings+1, maxDoublings)
	case took > slowPeriod:
		t.doublings = max(t.doublings-1, 0)
	}
	*t = tuner{doublings: t.doublings, began: now}
}
