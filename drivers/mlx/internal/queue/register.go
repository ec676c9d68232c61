//go:build amd64 || arm64

package queue

import (
	"math/bits"

	"github.com/verbena/verbena/drivers/uverbs/mmio"
)

// The layout of a user access region (UAR), the device's page of doorbells.
const (
	UARSize = 4096
	// RegistersPerUAR is how many BlueFlame registers one has for general use.
	RegistersPerUAR = 2

	armOffset  = 0x20
	sendOffset = 0x800
)

// Register is where a send queue rings.
type Register struct {
	// The device may still be reading one buffer while the next post fills the other.
	buffers [2]*mmio.Block
	turn    uint8
	room    uint32 // the segments that a buffer takes; 0 without BlueFlame
}

// BlueFlame returns the i-th register, of size bytes, of a write-combining UAR.
// It serves one queue at a time.
func BlueFlame(uar []byte, i, size int) *Register {
	blocks := view[mmio.Block](uar[sendOffset+i*size:][:size])
	return &Register{buffers: [2]*mmio.Block{&blocks[0], &blocks[len(blocks)/2]}, room: uint32(size / 2 / segmentSize)}
}

// Doorbell returns a register of an uncached UAR. A 64-bit store cannot be torn
// there, so any number of them may share the UAR without a lock.
func Doorbell(uar []byte) *Register {
	block := &view[mmio.Block](uar[sendOffset:])[0]
	return &Register{buffers: [2]*mmio.Block{block, block}}
}

// next returns the buffer whose turn it is.
func (r *Register) next() *mmio.Block {
	buffer := r.buffers[r.turn&1]
	r.turn ^= 1
	return buffer
}

// Arm asks for a notification through the UAR that the CQ was created with.
func (c *Completion) Arm(uar []byte, number uint32, solicitedOnly bool) {
	command := c.notifications.Load()&3<<28 | c.consumed&counterMask
	if solicitedOnly {
		command |= 1 << 24
	}
	mmio.Ring64(&c.record[recordArm], big(command), &view[uint64](uar[armOffset:])[0], bits.ReverseBytes64(pair(command, number)))
}

// Notified counts a notification that was consumed. The device ignores an Arm
// that does not carry the count. It may run beside the other methods.
func (c *Completion) Notified() { c.notifications.Add(1) }
