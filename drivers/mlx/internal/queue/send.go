//go:build amd64 || arm64

package queue

import (
	"encoding/binary"
	"unsafe"

	"github.com/verbena/verbena/drivers/uverbs/mmio"
	"github.com/verbena/verbena/verbs/driver"
	xrc "github.com/verbena/verbena/xrc/driver"
)

// SendConfig describes a send queue.
type SendConfig struct {
	Shape    SendShape
	Type     driver.QPType
	Ring     []byte
	Record   *Record
	Register *Register
	// Address and Window find what the handles of a request stand for. If Window
	// succeeds, the bind is posted.
	Address func(ah driver.Handle) *Address
	Window  func(bind *driver.Bind) (Window, error)
}

// Send is a send queue. One goroutine may post while another polls.
type Send struct {
	// Num is the QP's number, which must be set before the first post.
	Num uint32

	config SendConfig
	ring   []segment
	mask   uint32 // of an index into ring
	slots  []slot // by the first basic block of the request
	next   uint32 // counts basic blocks
	fence  uint32 // that the next request needs

	// Requests are counted as they are posted, and as their slots come free.
	posted, freed counter
}

// slot is what a CQE does not tell of its request.
type slot struct {
	id      uint64
	serial  uint32 // the value of posted before it
	counter uint16 // the device's name for it
	op      driver.Opcode
}

// NewSend returns an empty send queue.
func NewSend(config SendConfig) *Send {
	ring := view[segment](config.Ring)
	return &Send{config: config, ring: ring, mask: uint32(len(ring) - 1), slots: make([]slot, config.Shape.Blocks)}
}

// Reset forgets all requests. Nothing may post or poll meanwhile.
func (q *Send) Reset() {
	q.next = 0
	q.posted.Store(0)
	q.freed.Store(0)
	q.config.Record[recordSend] = 0
}

// The device's opcodes. Both binding and invalidating edit a memory key.
var opcodes = [256]uint8{
	driver.OpSendInv: 0x01, driver.OpWrite: 0x08, driver.OpWriteImm: 0x09, driver.OpSend: 0x0a, driver.OpSendImm: 0x0b,
	driver.OpRead: 0x10, driver.OpCompareSwap: 0x11, driver.OpFetchAdd: 0x12, driver.OpLocalInv: 0x25, driver.OpBindMW: 0x25,
}

// The flags of a control segment.
const (
	controlSolicited  = 0x02
	controlSignaled   = 0x08
	controlSmallFence = 0x20 // waits for an edit of a memory key
	controlFence      = 0x80
)

// Post is driver.QP.PostSend.
func (q *Send) Post(wrs []driver.SendWR) (n int, err error) {
	serial := q.posted.Load()
	if room := q.config.Shape.Depth - int(serial-q.freed.Load()); len(wrs) > room {
		wrs, err = wrs[:room], driver.ErrQueueFull
	}
	var last, size uint32
	for ; n < len(wrs); n++ {
		wr := &wrs[n]
		start := q.next * segmentsPerBlock
		traits := wr.Op.Traits()
		var end, imm, fence uint32
		if traits.Has(driver.TraitLocal) {
			var refused error
			end, imm, refused = q.putKeyEdit(start+1, wr)
			if refused != nil {
				err = refused
				break
			}
			fence = controlSmallFence
		} else {
			end = q.putTransfer(start+1, wr)
			if traits&(driver.TraitImm|driver.TraitInvalidate) != 0 {
				imm = wr.Imm
			}
		}
		last, size = start, end-start
		q.at(start).set(pair(q.next&0xffff<<8|uint32(opcodes[wr.Op]), q.Num<<8|size), pair(q.controlFlags(wr.Flags), imm))
		q.slots[start&q.mask/segmentsPerBlock] = slot{wr.ID, serial + uint32(n), uint16(q.next), wr.Op}
		q.next += blocksOf(size)
		q.fence = fence
	}
	if n > 0 {
		q.posted.Store(serial + uint32(n))
		q.ringDoorbell(last, size, n == 1)
	}
	return n, err
}

func (q *Send) controlFlags(flags driver.SendFlags) uint32 {
	bits := q.fence
	if flags&driver.FlagFence != 0 {
		bits = controlFence
	}
	if flags&driver.FlagSignaled != 0 {
		bits |= controlSignaled
	}
	if flags&driver.FlagSolicited != 0 {
		bits |= controlSolicited
	}
	return bits
}

func blocksOf(segments uint32) uint32 { return (segments + segmentsPerBlock - 1) / segmentsPerBlock }

// at returns the segment at a position, which wraps around.
func (q *Send) at(position uint32) *segment { return &q.ring[position&q.mask] }

// putTransfer writes what follows the control segment of a request that moves
// data, and returns the position after it.
func (q *Send) putTransfer(at uint32, wr *driver.SendWR) uint32 {
	switch q.config.Type {
	case driver.UD:
		address := q.config.Address(wr.AH)
		const fullAddress = 1 << 31
		q.at(at).set(pair(wr.QKey, 0), pair(wr.RemoteQPN|fullAddress, binary.BigEndian.Uint32(address[0][12:])))
		*q.at(at + 1), *q.at(at + 2) = address[1], address[2]
		at += uint32(len(address))
	case xrc.TypeSend:
		binary.BigEndian.PutUint32(q.at(at)[:], wr.RemoteSRQ)
		at++
	}
	switch wr.Op {
	case driver.OpWrite, driver.OpWriteImm, driver.OpRead:
		q.at(at).set(wr.RemoteAddr, pair(wr.RKey, 0))
		at++
	case driver.OpCompareSwap:
		q.at(at).set(wr.RemoteAddr, pair(wr.RKey, 0))
		q.at(at+1).set(wr.Operand, wr.Compare)
		at += 2
	case driver.OpFetchAdd:
		q.at(at).set(wr.RemoteAddr, pair(wr.RKey, 0))
		binary.BigEndian.PutUint64(q.at(at + 1)[:], wr.Operand)
		at += 2
	}
	if wr.Flags&driver.FlagInline != 0 {
		return q.putInline(at, wr.Inline)
	}
	for i := range wr.SGL {
		if sge := &wr.SGL[i]; sge.Length != 0 {
			q.at(at).point(sge)
			at++
		}
	}
	return at
}

func (q *Send) putInline(at uint32, data []byte) uint32 {
	if len(data) == 0 {
		return at
	}
	tail := q.config.Ring[at&q.mask*segmentSize:]
	binary.BigEndian.PutUint32(tail, uint32(len(data))|inlineBit)
	if n := copy(tail[inlineHeader:], data); n < len(data) {
		copy(q.config.Ring, data[n:])
	}
	return at + uint32(inlineHeader+len(data)+segmentSize-1)/segmentSize
}

// ringDoorbell announces the WQEs up to the one at that position. A lone WQE
// that fits goes through the register whole, which saves the device a read
// across the bus. Otherwise its first 8 bytes do.
func (q *Send) ringDoorbell(position, size uint32, alone bool) {
	record, count := &q.config.Record[recordSend], big(q.next&0xffff)
	register, wqe := q.config.Register, unsafe.Pointer(q.at(position))
	// The casts are of whole, aligned basic blocks.
	if alone && size > 1 && size <= register.room {
		start, last := unsafe.Pointer(&q.ring[0]), unsafe.Pointer(&q.ring[len(q.ring)-segmentsPerBlock])
		mmio.RingBlocks(record, count, register.next(), (*mmio.Block)(wqe), (*mmio.Block)(start), (*mmio.Block)(last), int(blocksOf(size)))
	} else {
		mmio.Ring64(record, count, (*uint64)(unsafe.Pointer(register.next())), *(*uint64)(wqe))
	}
}

// complete frees the request that the device names by counter, and the
// unsignaled ones before it. It reports whether that was outstanding.
func (q *Send) complete(counter uint16) (id uint64, op driver.Opcode, ok bool) {
	posted, freed := q.posted.Load(), q.freed.Load()
	s := q.slots[int(counter)&(len(q.slots)-1)]
	if s.counter != counter || s.serial-freed >= posted-freed {
		return 0, 0, false
	}
	q.freed.Store(s.serial + 1)
	return s.id, s.op, true
}
