//go:build linux && (amd64 || arm64)

package fakekernel

import (
	"encoding/binary"
	"errors"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
)

// ioctl serves RDMA_VERBS_IOCTL, whose header lies at addr.
func (ctx *Context) ioctl(addr uint64) error {
	const headerSize, attrSize = uint64(unsafe.Sizeof(abi.IoctlHdr{})), uint64(unsafe.Sizeof(abi.Attr{}))
	var header abi.IoctlHdr
	raw := abi.Bytes(&header)
	switch err := ctx.Memory.Read(addr, raw); {
	case err != nil:
		return err
	case header.Length > 4096 || uint64(header.Length) != headerSize+uint64(header.NumAttrs)*attrSize:
		return unix.EINVAL
	case !allZero(raw[8:16]) || !allZero(raw[20:]):
		return unix.EPROTONOSUPPORT
	case header.DriverID != ctx.kernel.config.DriverID:
		return unix.EINVAL
	}
	m := &Method{Context: ctx, Object: header.ObjectID, Method: header.MethodID, Attrs: make([]abi.Attr, header.NumAttrs)}
	attrs := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(m.Attrs))), uint64(len(m.Attrs))*attrSize) // Attr holds no pointers
	if err := ctx.Memory.Read(addr+headerSize, attrs); err != nil {
		return err
	}
	serve := ctx.kernel.config.Model.Method
	if m.Object == abi.ObjectDevice && m.Method == abi.MethodInvokeWrite {
		serve = invokeWrite
	}
	if serve == nil {
		return unix.EPROTONOSUPPORT
	}
	if err := serve(m); err != nil {
		return err
	}
	return ctx.Memory.Write(addr+headerSize, attrs)
}

func allZero(b []byte) bool { return !slices.ContainsFunc(b, func(c byte) bool { return c != 0 }) }

func invokeWrite(m *Method) error {
	known := []uint16{abi.AttrCoreIn, abi.AttrCoreOut, abi.AttrWriteCmd, abi.AttrUHWIn, abi.AttrUHWOut}
	for i := range m.Attrs {
		switch attr := &m.Attrs[i]; {
		case !slices.Contains(known, attr.AttrID):
			if attr.Flags&abi.AttrMandatory != 0 {
				return unix.EPROTONOSUPPORT
			}
		case attr.AttrData != 0, m.Attr(attr.AttrID) != attr: // a reserved field, or a duplicate
			return unix.EINVAL
		}
	}
	number, err := m.In(abi.AttrWriteCmd)
	if err != nil || len(number) != 8 {
		return unix.EINVAL
	}
	cmd := abi.Cmd(binary.NativeEndian.Uint64(number))
	c := &Command{
		Context: m.Context, Cmd: cmd &^ abi.CmdFlagExtended, Extended: cmd&abi.CmdFlagExtended != 0,
		DriverOut: make([]byte, m.outLen(abi.AttrUHWOut)), coreOut: m.outLen(abi.AttrCoreOut),
	}
	serve := commands[cmd]
	if serve == nil {
		return unix.EOPNOTSUPP
	}
	in, err := m.In(abi.AttrCoreIn)
	if err != nil {
		return err
	}
	if c.DriverIn, err = m.In(abi.AttrUHWIn); err != nil {
		return err
	}
	out, err := serve(c, in)
	if err != nil {
		return err
	}
	out = append(out, make([]byte, max(c.coreOut-len(out), 0))...)
	return errors.Join(m.Out(abi.AttrCoreOut, out), m.Out(abi.AttrUHWOut, c.DriverOut))
}

// handler serves one command, from its request to its response.
type handler func(c *Command, in []byte) (out []byte, err error)

// command makes the handler of a command with one form. Check, which may be nil,
// makes the core's checks and finds the objects; run carries the command out.
func command[Req, Resp any](check func(*Command, *Req), run func(*Command, *Req, *Resp) error) handler {
	return sized(size[Req](), size[Resp](), padded(check, run))
}

func size[T any]() int { return int(unsafe.Sizeof(*new(T))) }

// sized refuses a command whose buffers are shorter than its shortest form.
func sized(minIn, minOut int, next handler) handler {
	return func(c *Command, in []byte) ([]byte, error) {
		if len(in) < minIn || c.coreOut < minOut {
			return nil, unix.ENOSPC
		}
		return next(c, in)
	}
}

// legacy serves the old form of a command whose extended request is the same,
// less the response address before it and with more fields behind it.
func legacy[Req, Resp any](next handler) handler {
	return sized(size[Req](), size[Resp](), func(c *Command, in []byte) ([]byte, error) { return next(c, in[8:]) })
}

// padded is as command, for a request that may be cut short.
func padded[Req, Resp any](check func(*Command, *Req), run func(*Command, *Req, *Resp) error) handler {
	return func(c *Command, in []byte) ([]byte, error) {
		req, resp := new(Req), new(Resp)
		if n := copy(abi.Bytes(req), in); !allZero(in[n:]) {
			return nil, unix.EOPNOTSUPP
		}
		if opening := c.Cmd == abi.CmdGetContext; opening != (c.Context.hca == nil) {
			return nil, unix.EINVAL
		}
		c.Req, c.Resp = req, resp
		if check != nil {
			check(c, req)
		}
		if c.err != nil {
			return nil, c.err
		}
		return abi.Bytes(resp), c.throughModel(func() error { return run(c, req, resp) })
	}
}

func (c *Command) throughModel(run func() error) error {
	wrap := c.Context.kernel.config.Model.Command
	if wrap == nil {
		return run()
	}
	creating := c.Object != nil && c.Object.Backend == nil
	err := wrap(c, run)
	if err != nil && creating && c.Object.Backend != nil {
		return errors.Join(err, c.Object.destroy())
	}
	return err
}

// responseLength is the field of that name in an extended response.
func responseLength[Resp any](c *Command) uint32 { return uint32(min(c.coreOut, size[Resp]())) }
