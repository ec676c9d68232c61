//go:build linux && (amd64 || arm64)

package fakekernel

import (
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/verbs/driver"
)

// Config describes the device of a [Kernel].
type Config struct {
	Name       string // "mlx5_0"
	DriverID   uint32 // what every ioctl must carry
	ABIVersion int    // of the driver's private commands
	Modalias   string // by which, or by DriverID, programs choose their driver
	// Sysfs adds to and replaces the files that the rig derives from the
	// backend, by their path below class/infiniband/NAME.
	Sysfs map[string]string
	// PlainUAR backs mappings of the device with ordinary memory, for
	// benchmarks. Model.Doorbell is then never called.
	PlainUAR bool

	Backend iface.Provider
	Model   Model
}

// Model is the part of a device that the rig does not know. Any function may be
// nil. No two run at once, and only they may use a [Context] or an [Object]. An
// error that is a unix.Errno reaches the program as it is.
type Model struct {
	// Command wraps each command that has passed the core's checks. It calls next
	// to have it carried out, or refuses. Before next it may alter c.Req, and
	// after it c.Resp. If it fails after next has made an object, the object is
	// destroyed again.
	Command func(c *Command, next func() error) error
	// Method serves an ioctl method other than INVOKE_WRITE. One that it does
	// not know gets unix.EPROTONOSUPPORT.
	Method func(m *Method) error
	// Mmap may refuse a mapping of the device.
	Mmap func(ctx *Context, offset, length uint64) error
	// Doorbell gets each store to a mapping of the device.
	Doorbell func(ctx *Context, store Store)
	// Sync looks for work that no doorbell announces. It is called before and
	// after every command and doorbell, and at least every few milliseconds.
	Sync func()
	// Complete delivers a completion to the program. The qp is nil if it has been
	// destroyed. Returning false, for a full ring, overruns the CQ.
	Complete func(cq, qp *Object, wc *driver.WC) bool
	// Notified takes over the notification that [Object.Arm] asked for, for a
	// device with rules of its own about which to pass on by [Object.Notify].
	Notified func(cq *Object)
	// Destroyed follows the end of an object, also by the exit of its process.
	Destroyed func(o *Object)
}

// Store is one store to a mapping of the device.
type Store struct {
	Offset uint64 // the offset given to mmap, plus that within the mapping
	Width  int    // in bytes
	Value  uint64 // the bytes, as a little-endian number
}

// Command is a decoded command of the write ABI.
type Command struct {
	Context *Context
	// Cmd never has abi.CmdFlagExtended, and abi.CmdCreateXSRQ arrives as
	// abi.CmdCreateSRQ.
	Cmd      abi.Cmd
	Extended bool
	// Req and Resp point to the command's structs in package abi. Where there
	// are two forms, they have the richer: ExQueryDevice, ExCreateCQ, ExCreateQP,
	// ExModifyQP and their responses, and CreateXSRQ.
	Req, Resp any
	// DriverIn holds the driver's private bytes. DriverOut has the length of the
	// program's buffer and starts as zeros; the model may shorten it.
	DriverIn, DriverOut []byte
	// Object is what the command is about. A create command has it from the
	// start, with its Kind and its links; the rest is set by next.
	Object *Object

	coreOut int
	err     error // the first failed check
}

// Thread returns the ID of the thread that waits for the command.
func (c *Command) Thread() int { return int(c.Context.caller.tid) }

// Method is a call of a native ioctl method.
type Method struct {
	Context        *Context
	Object, Method uint16
	// Attrs are copied back to the program, so that setting Data returns a handle.
	Attrs []abi.Attr
}

// Attr returns the attribute with that ID, or nil.
func (m *Method) Attr(id uint16) *abi.Attr {
	for i := range m.Attrs {
		if m.Attrs[i].AttrID == id {
			return &m.Attrs[i]
		}
	}
	return nil
}

// In returns the bytes of an input, and none if it is absent.
func (m *Method) In(id uint16) ([]byte, error) {
	attr := m.Attr(id)
	switch {
	case attr == nil:
		return nil, nil
	case attr.Len <= 8:
		return abi.Bytes(&attr.Data)[:attr.Len], nil
	}
	b := make([]byte, attr.Len)
	return b, m.Context.Memory.Read(attr.Data, b)
}

// Out stores as much of b as fits in an output, if that is present.
func (m *Method) Out(id uint16, b []byte) error {
	attr := m.Attr(id)
	if attr == nil {
		return nil
	}
	attr.Flags |= abi.AttrValidOutput
	return m.Context.Memory.Write(attr.Data, b[:min(len(b), int(attr.Len))])
}

func (m *Method) outLen(id uint16) int {
	if attr := m.Attr(id); attr != nil {
		return int(attr.Len)
	}
	return 0
}
