package uverbs

import (
	"encoding/binary"
	"math"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
)

// UData is a driver's private part of a command. Either half may be empty.
type UData struct {
	In, Out []byte
	// Pinned is how many bytes the command pins, for the error about RLIMIT_MEMLOCK.
	Pinned int
}

const maxAttrs = 12

// Call is one method of the ioctl ABI with its attributes. It can be run again
// and again, by one goroutine at a time, and then allocates nothing.
type Call struct {
	context *Context
	wire    struct {
		abi.IoctlHdr
		attrs [maxAttrs]abi.Attr
	}
	// The attributes hold addresses as integers. Storing the buffers here too
	// keeps them alive, and off the stack, which moves.
	buffers [maxAttrs][]byte
}

// NewCall starts a call of a method of an object.
func (c *Context) NewCall(object, method uint16) *Call {
	call := &Call{context: c}
	call.wire.IoctlHdr = abi.IoctlHdr{Length: uint16(unsafe.Sizeof(abi.IoctlHdr{})), ObjectID: object, MethodID: method, DriverID: c.driverID}
	return call
}

func (c *Call) add(id uint16, size int, data uint64) *Call {
	if size > math.MaxUint16 {
		panic("uverbs: an attribute is longer than the ABI can say")
	}
	c.wire.attrs[c.wire.NumAttrs] = abi.Attr{AttrID: id, Len: uint16(size), Flags: abi.AttrMandatory, Data: data}
	c.wire.NumAttrs++
	c.wire.Length += uint16(unsafe.Sizeof(abi.Attr{}))
	return c
}

// In adds an input, unless it is empty. One of up to 8 bytes is copied now.
func (c *Call) In(id uint16, data []byte) *Call {
	var inline [8]byte
	if len(data) == 0 || len(data) > len(inline) {
		return c.Out(id, data) // both are an address and a length
	}
	copy(inline[:], data)
	return c.add(id, len(data), binary.NativeEndian.Uint64(inline[:]))
}

// Uint32 adds an input of 4 bytes.
func (c *Call) Uint32(id uint16, value uint32) *Call { return c.In(id, abi.Bytes(&value)) }

// Uint64 adds an input of 8 bytes, which is also the form of a constant.
func (c *Call) Uint64(id uint16, value uint64) *Call { return c.add(id, 8, value) }

// Out adds a buffer for an output, unless it is empty.
func (c *Call) Out(id uint16, buf []byte) *Call {
	if len(buf) == 0 {
		return c
	}
	c.buffers[c.wire.NumAttrs] = buf
	return c.add(id, len(buf), Addr(buf))
}

// Object adds the handle of an object. For an object that the method creates,
// pass 0 and call Handle afterwards.
func (c *Call) Object(id uint16, handle uint32) *Call { return c.add(id, 0, uint64(handle)) }

// Handle returns the handle of the object that the call created.
func (c *Call) Handle(id uint16) uint32 {
	for _, attr := range c.wire.attrs[:c.wire.NumAttrs] {
		if attr.AttrID == id {
			return uint32(attr.Data)
		}
	}
	panic("uverbs: the call has no such attribute")
}

// Run makes the call. Its error is one that verbs promises, and wraps the errno.
func (c *Call) Run() error {
	if c.context.Gone() {
		return iface.ErrRemoved
	}
	return c.run()
}

func (c *Call) run() error {
	errno := unix.EINTR
	c.context.fdLock.RLock()
	for errno == unix.EINTR {
		// The kernel reads c.wire, and the buffers that c keeps alive.
		_, _, errno = unix.Syscall(unix.SYS_IOCTL, uintptr(c.context.fd), abi.VerbsIoctl, uintptr(unsafe.Pointer(&c.wire)))
	}
	c.context.fdLock.RUnlock()
	if errno != 0 {
		return c.context.Device.Error(errno)
	}
	return nil
}

// NewCommand prepares a command of the write() ABI. It goes by ioctl, because
// the kernel refuses write() once the process has changed its credentials.
func (c *Context) NewCommand(cmd abi.Cmd, in, out []byte, u UData) *Call {
	return c.NewCall(abi.ObjectDevice, abi.MethodInvokeWrite).Uint64(abi.AttrWriteCmd, uint64(cmd)).
		In(abi.AttrCoreIn, in).Out(abi.AttrCoreOut, out).In(abi.AttrUHWIn, u.In).Out(abi.AttrUHWOut, u.Out)
}

// Command runs a command of the write() ABI.
func (c *Context) Command(cmd abi.Cmd, in, out []byte, u UData) error {
	err := c.NewCommand(cmd, in, out, u).Run()
	if err != nil && u.Pinned > 0 {
		return PinError(err, uint64(u.Pinned))
	}
	return err
}

// Addr returns the address of a buffer, for a command. The buffer must be from
// [Context.Alloc] or [Context.Map], or be pinned.
func Addr(buf []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(buf)))) }
