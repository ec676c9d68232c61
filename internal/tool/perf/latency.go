package perf

import (
	"context"
	"encoding/binary"
	"fmt"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/verbena/verbena/verbs"
)

// ping is the state of a test with one message in flight.
type ping struct {
	request           [1]verbs.SendWR
	posted, completed uint64 // a request's ID is its number, from 1
	received          int64  // completions of receives
	owed              int    // receives to replace
}

// timeEach runs a latency test for a span. The clock is read just after each
// post, while the message is under way, so reading it costs the test nothing.
func (e *end) timeEach(s span) (Result, error) {
	var (
		times       histogram
		start, last = time.Now(), time.Duration(0)
		n           int64
	)
	for ; n < s.messages && last < s.time; n++ {
		if err := e.post(); err != nil {
			return Result{}, err
		}
		if n > 0 {
			now := time.Since(start)
			times.add(now - last)
			last = now
		}
		if err := e.awaitAnswer(); err != nil {
			return Result{}, err
		}
		if e.ctx.Err() != nil {
			return Result{}, context.Cause(e.ctx)
		}
	}
	total := time.Since(start)
	times.add(total - last)
	unit := float64(time.Microsecond)
	if e.Test == SendLat || e.Test == WriteLat {
		unit *= 2
	}
	return Result{Messages: n, Seconds: total.Seconds(), Latency: &Latency{
		Mean: float64(total) / float64(max(n, 1)) / unit,
		P50:  float64(times.percentile(50)) / unit,
		P99:  float64(times.percentile(99)) / unit,
		Max:  float64(times.max) / unit,
	}}, nil
}

// echo answers each message with one of its own.
func (e *end) echo() error {
	for e.ctx.Err() == nil {
		if err := e.awaitAnswer(); err != nil {
			return err
		}
		if err := e.post(); err != nil {
			return err
		}
	}
	return context.Cause(e.ctx)
}

// seedOf gives the two directions different bytes.
func seedOf(number uint64, fromServer bool) uint64 {
	if fromServer {
		return ^number
	}
	return number
}

// marker is the last byte of a write, which the peer watches. It is never 0,
// which is what the memory starts as.
func marker(number uint64) byte { return byte(number%255 + 1) }

func (e *end) post() error {
	p, wr := &e.ping, &e.ping.request[0]
	for p.posted-p.completed >= pingDepth {
		if err := e.note(e.await()); err != nil {
			return err
		}
	}
	p.posted++
	wr.ID, wr.Flags = p.posted, 0
	// The peer has answered the last message, so it takes no harm if the device
	// sends that one again with these bytes.
	switch e.Test {
	case SendLat, WriteLat:
		if e.Verify {
			fill(e.bytes(e.outSlot(0)), seedOf(p.posted, e.server))
		}
		if e.Test == WriteLat {
			e.bytes(e.outSlot(0))[e.Size-1] = marker(p.posted)
		}
		if p.posted%signalEvery != 0 {
			wr.Flags = verbs.Unsignaled
		}
	case ReadLat:
		if e.Verify {
			clear(e.bytes(e.inSlot(0)))
		}
	}
	if _, err := e.qps[0].PostSend(p.request[:]...); err != nil || p.owed == 0 {
		return err
	}
	_, err := e.postRecv(e.receives[:p.owed]...)
	p.owed = 0
	return err
}

// note counts completions.
func (e *end) note(wcs []verbs.WC, err error) error {
	for i := range wcs {
		switch wc := &wcs[i]; {
		case wc.Op != verbs.WCRecv:
			e.ping.completed = wc.ID
		case int(wc.Len) != e.Size:
			return fmt.Errorf("a message of %d bytes arrived as %d", e.Size, wc.Len)
		case e.ping.owed == len(e.receives):
			return fmt.Errorf("more than the %d posted receives completed", len(e.receives))
		default:
			e.ping.received++
			e.ping.owed++
		}
	}
	return err
}

// awaitAnswer waits for the peer's next message, or for the end of a read or
// an atomic operation.
func (e *end) awaitAnswer() error {
	p, number := &e.ping, uint64(e.arrived+1)
	if e.Test == WriteLat {
		return e.awaitWrite(number)
	}
	for e.Test == SendLat && p.received <= e.arrived || e.Test != SendLat && p.completed < number {
		if err := e.note(e.await()); err != nil {
			return err
		}
	}
	e.arrived++
	if !e.Verify {
		return nil
	}
	got := e.bytes(e.inSlot(0))
	switch e.Test {
	case SendLat:
		return compare(got, seedOf(number, !e.server))
	case ReadLat:
		return compare(got, 0)
	}
	// Devices differ in the byte order of the old value.
	if binary.LittleEndian.Uint64(got) != number-1 && binary.BigEndian.Uint64(got) != number-1 {
		return fmt.Errorf("%w: addition %d found the bytes %x", errCorrupt, number, got)
	}
	return nil
}

// settleLimit is how long after its last byte the rest of a write may land.
const settleLimit = time.Second

func (e *end) awaitWrite(number uint64) error {
	got := e.bytes(e.inSlot(0))
	for want := marker(number); loadByte(&got[e.Size-1]) != want; {
		if err := e.note(e.poll()); err != nil {
			return err
		}
		if loadByte(&got[e.Size-1]) == want {
			break
		}
		if err := e.backoff.idle(e.ctx); err != nil {
			return err
		}
	}
	e.backoff.done()
	e.arrived++
	if !e.Verify {
		return nil
	}
	// Nothing says in which order the bytes of one write become visible.
	for start := time.Now(); ; {
		late := time.Since(start) > settleLimit
		if err := compare(got[:e.Size-1], seedOf(number, !e.server)); err == nil || late {
			return err
		}
		if err := e.note(e.poll()); err != nil {
			return err
		}
	}
}

// loadByte reads a byte that the device writes. The aligned word around it is
// in the same slot, and an atomic load keeps later reads after this one.
func loadByte(p *byte) byte {
	offset := int(uintptr(unsafe.Pointer(p)) % 4)
	var word [4]byte
	binary.NativeEndian.PutUint32(word[:], atomic.LoadUint32((*uint32)(unsafe.Add(unsafe.Pointer(p), -offset))))
	return word[offset]
}

// counter returns the server's word that atomic-lat adds to. The slot is aligned.
func (e *end) counter() uint64 { return atomic.LoadUint64((*uint64)(unsafe.Pointer(&e.bytes(0)[0]))) }
