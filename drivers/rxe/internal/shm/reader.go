package shm

import (
	"github.com/verbena/verbena/drivers/rxe/internal/link"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
)

const (
	// The tail is told after this much, since each time costs the sender a miss.
	tellEvery = dataLen / 16
	// One poll takes about this much, so that ACKs keep flowing. A record
	// counts as at least a kilobyte.
	pollQuota = 128 << 10
	trainCost = 64 // for each byte, since a message may have only a few
)

// reader is the receiving end of a ring.
type reader struct {
	ring
	head, told uint64
	streaming  bool // the last poll found a frame
	regions    map[uint64][]byte
	packet     link.Packet
	quota      int
	broken     bool
	frames     uint64
}

func (r *reader) length() uint32 { return wordAt(r.data, int(r.head%dataLen)).Load() }

// poll passes frames to the receiver, and reports whether there were any. Looking
// behind a frame costs a cache miss, so it takes several only in a stream.
func (r *reader) poll(to link.Receiver) (found bool) {
	for r.quota = pollQuota; r.quota > 0 && !r.broken && (r.streaming || !found); {
		length := int(r.length())
		if length == 0 {
			break
		}
		start := int(r.head % dataLen)
		switch {
		case length == wrapFrame && start != 0:
			r.head += uint64(dataLen - start)
			r.quota -= line
			continue
		case length < word || length > dataLen-start:
			r.broken = true
		default:
			r.broken = !r.readFrame(r.data[start+word:start+length], to)
			r.head += uint64(roundUp(length))
			r.quota -= line
			r.frames++
		}
		found = true
	}
	if r.streaming = found; r.head-r.told >= tellEvery {
		r.told = r.head
		r.tail.Store(r.head)
	}
	return found
}

func (r *reader) readFrame(frame []byte, to link.Receiver) (ok bool) {
	p := &r.packet
	for len(frame) >= word {
		head := native.Uint32(frame)
		length := int(head & lengthMask)
		if length%word != 0 || length > len(frame)-word {
			return false
		}
		body := frame[word : word+length]
		frame = frame[word+length:]
		switch kind := head >> kindShift; kind {
		case recordSkip:
		case recordPacket, recordTrain:
			var err error
			if p.Payload, err = p.Decode(body); err != nil {
				return false
			}
			if r.quota -= max(length, 1<<10); kind == recordTrain {
				if p.Opcode != wire.RC.Opcode(wire.SendOnly) {
					return false
				}
				p.Train, r.quota = true, r.quota-trainCost*length
			}
			to.Receive(p)
			p.Train = false
		case recordLoan:
			if !r.readLoan(body, to) {
				return false
			}
		default:
			return false
		}
	}
	return len(frame) == 0
}

func (r *reader) readLoan(body []byte, to link.Receiver) (ok bool) {
	p := &r.packet
	if len(body) < loanLen {
		return false
	}
	state := wordAt(body, 0)
	if !state.CompareAndSwap(link.LoanOffered, link.LoanInUse) {
		return true // recalled, and its region may be gone
	}
	size, region, offset := uint64(native.Uint32(body[4:])), r.regions[native.Uint64(body[8:])], native.Uint64(body[16:])
	_, err := p.Decode(body[loanLen:])
	if err != nil || p.Opcode.Traits()&wire.HasPayload == 0 || size > link.MaxLentRun || offset > uint64(len(region)) || size > uint64(len(region))-offset {
		return false
	}
	p.Payload, p.Loan = region[offset:offset+size], state
	r.quota -= int(size)
	to.Receive(p)
	p.Loan = nil
	state.Store(link.LoanReturned)
	return true
}

// sleep asks to be woken. It reports false if a frame has come meanwhile.
func (r *reader) sleep() bool {
	r.sleeping.Store(1)
	return r.broken || r.length() == 0
}
