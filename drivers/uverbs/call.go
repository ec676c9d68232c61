package uverbs

import (
	"github.com/verbena/verbena/iface"
	core "github.com/verbena/verbena/internal/kernel/uverbs"
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
)

// UData is a driver's own part of a command: the structs of its header in
// include/uapi/rdma. Either half may be empty.
type UData struct {
	_       struct{}
	In, Out []byte
	// Pinned is how many bytes the command pins, for the error about RLIMIT_MEMLOCK.
	Pinned int
}

// Bytes returns the memory of v, which must hold no pointer, for a command.
func Bytes[T any](v *T) []byte { return abi.Bytes(v) }

// Addr returns the address of a buffer, for a command. The buffer must be from
// [Context.Alloc] or [Context.Map], or be pinned.
func Addr(buf []byte) uint64 { return core.Addr(buf) }

// Call is one method of the kernel's ioctl ABI, with up to 24 attributes. It can
// be run again and again, by one goroutine at a time, and then allocates nothing.
type Call struct {
	context *Context
	ioctl   core.Ioctl
}

// NewCall starts a call of a method of an object, such as one of the vendor's own.
func (c *Context) NewCall(object, method uint16) *Call {
	call := &Call{context: c}
	call.ioctl.Start(c.driverID, object, method)
	return call
}

// NewCommand prepares a command of the write() ABI that this package does not
// send: its IB_USER_VERBS_CMD_ number, and the structs of ib_user_verbs.h.
func (c *Context) NewCommand(cmd uint32, in, out []byte, u UData) *Call {
	return c.newCommand(abi.Cmd(cmd), in, out, u)
}

func (c *Context) newCommand(cmd abi.Cmd, in, out []byte, u UData) *Call {
	call := &Call{context: c}
	call.ioctl.StartCommand(c.driverID, cmd, in, out)
	return call.udata(u)
}

func (c *Context) command(cmd abi.Cmd, in, out []byte, u UData) error {
	err := c.newCommand(cmd, in, out, u).Run()
	if err != nil && u.Pinned > 0 {
		return core.PinError(err, uint64(u.Pinned))
	}
	return err
}

func (c *Call) udata(u UData) *Call { return c.In(abi.AttrUHWIn, u.In).Out(abi.AttrUHWOut, u.Out) }

// In adds an input, unless it is empty. One of up to 8 bytes is copied now.
func (c *Call) In(id uint16, data []byte) *Call {
	c.ioctl.In(id, data)
	return c
}

// Uint32 adds an input of 4 bytes.
func (c *Call) Uint32(id uint16, value uint32) *Call { return c.In(id, Bytes(&value)) }

// Uint64 adds an input of 8 bytes, which is also the form of a constant.
func (c *Call) Uint64(id uint16, value uint64) *Call { return c.In(id, Bytes(&value)) }

// Out adds a buffer for an output, unless it is empty.
func (c *Call) Out(id uint16, buf []byte) *Call {
	c.ioctl.Out(id, buf)
	return c
}

// Object adds the handle of an object, or its descriptor if it is a file. For an
// object that the method creates, pass 0 and call Handle afterwards.
func (c *Call) Object(id uint16, handle uint32) *Call {
	c.ioctl.Add(id, 0, uint64(handle))
	return c
}

// Handle returns the handle of the object that the call created. It panics if
// the call has no such attribute.
func (c *Call) Handle(id uint16) uint32 {
	data, ok := c.ioctl.Data(id)
	if !ok {
		panic("uverbs: the call has no such attribute")
	}
	return uint32(data)
}

// Run makes the call. Its error is one that verbs promises, and wraps the errno.
func (c *Call) Run() error {
	if c.context.Gone() {
		return iface.ErrRemoved
	}
	return c.run()
}

func (c *Call) run() error {
	if err := c.ioctl.Err(); err != nil {
		return err
	}
	if c.context.blockSignals {
		defer core.BlockSignals()()
	}
	c.context.fdLock.RLock()
	errno := c.ioctl.Run(c.context.fd)
	c.context.fdLock.RUnlock()
	if errno != 0 {
		return c.context.dev.Error(errno)
	}
	return nil
}
