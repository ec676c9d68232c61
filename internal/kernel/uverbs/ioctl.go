package uverbs

import (
	"encoding/binary"
	"fmt"
	"math"
	"syscall"
	"unsafe"

	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/verbs/driver"
)

const maxAttrs = 24

// Ioctl is one method of the ioctl ABI with its attributes. It can be run again
// and again, by one goroutine at a time, and then allocates nothing.
type Ioctl struct {
	wire struct {
		abi.IoctlHdr
		attrs [maxAttrs]abi.Attr
	}
	// The attributes hold addresses as integers. Storing the buffers here too
	// keeps them alive, and off the stack, which moves.
	buffers [][]byte
	tooBig  bool
}

// Start names the method.
func (c *Ioctl) Start(driverID uint32, object, method uint16) {
	c.wire.IoctlHdr = abi.IoctlHdr{Length: uint16(unsafe.Sizeof(abi.IoctlHdr{})), ObjectID: object, MethodID: method, DriverID: driverID}
}

// StartCommand makes it a command of the write() ABI, with the core's bytes. That
// goes by ioctl, because the kernel refuses write() once the process has changed
// its credentials.
func (c *Ioctl) StartCommand(driverID uint32, cmd abi.Cmd, in, out []byte) {
	c.Start(driverID, abi.ObjectDevice, abi.MethodInvokeWrite)
	c.Add(abi.AttrWriteCmd, 8, uint64(cmd))
	c.In(abi.AttrCoreIn, in)
	c.Out(abi.AttrCoreOut, out)
}

// Add adds an attribute as the ABI has it.
func (c *Ioctl) Add(id uint16, size int, data uint64) {
	if size > math.MaxUint16 || c.wire.NumAttrs == maxAttrs {
		c.tooBig = true
		return
	}
	c.wire.attrs[c.wire.NumAttrs] = abi.Attr{AttrID: id, Len: uint16(size), Flags: abi.AttrMandatory, Data: data}
	c.wire.NumAttrs++
	c.wire.Length += uint16(unsafe.Sizeof(abi.Attr{}))
}

// In adds an input, unless it is empty. One of up to 8 bytes is copied now.
func (c *Ioctl) In(id uint16, data []byte) {
	var inline [8]byte
	if len(data) == 0 || len(data) > len(inline) {
		c.Out(id, data) // both are an address and a length
		return
	}
	copy(inline[:], data)
	c.Add(id, len(data), binary.NativeEndian.Uint64(inline[:]))
}

// Out adds a buffer for an output, unless it is empty.
func (c *Ioctl) Out(id uint16, buf []byte) {
	if len(buf) > 0 {
		c.buffers = append(c.buffers, buf)
		c.Add(id, len(buf), Addr(buf))
	}
}

// Data returns the word of an attribute, where the kernel puts a new handle.
func (c *Ioctl) Data(id uint16) (data uint64, ok bool) {
	for _, attr := range c.wire.attrs[:c.wire.NumAttrs] {
		if attr.AttrID == id {
			return attr.Data, true
		}
	}
	return 0, false
}

var errTooBig = fmt.Errorf("%w: a call has at most %d attributes, of at most %d bytes each", driver.ErrInvalid, maxAttrs, math.MaxUint16)

// Run makes the call on a descriptor of the device. It returns 0 on success.
func (c *Ioctl) Run(fd int) syscall.Errno {
	errno := syscall.EINTR
	for errno == syscall.EINTR {
		errno = ioctl(fd, unsafe.Pointer(&c.wire)) // the kernel also uses the buffers, which c keeps alive
	}
	return errno
}

// Err reports an attribute that did not fit. Such a call must not be run.
func (c *Ioctl) Err() error {
	if c.tooBig {
		return errTooBig
	}
	return nil
}

// Addr returns the address of a buffer.
func Addr(buf []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(buf)))) }

// foreign runs a command on a context that libibverbs has open as fd.
func (d *Device) foreign(fd int, driverID uint32, cmd abi.Cmd, in, out []byte) error {
	call := new(Ioctl)
	call.StartCommand(driverID, cmd, in, out)
	if errno := call.Run(fd); errno != 0 {
		return d.Error(errno)
	}
	return nil
}

// DestroyForeignQP destroys a QP of a context that libibverbs has open as fd.
func (d *Device) DestroyForeignQP(fd int, driverID, handle uint32) error {
	return UnlessRemoved(d.foreign(fd, driverID, abi.CmdDestroyQP, abi.Bytes(&abi.DestroyQP{QPHandle: handle}), abi.Bytes(&abi.DestroyQPResp{})))
}

// RingForeignQP rings the doorbell of a QP of rdma_rxe that libibverbs has made.
func (d *Device) RingForeignQP(fd int, handle uint32) error {
	return d.foreign(fd, abi.DriverRXE, abi.CmdPostSend, abi.Bytes(&abi.PostSend{QPHandle: handle, WQESize: abi.SendWRSize}), abi.Bytes(&abi.PostSendResp{}))
}
