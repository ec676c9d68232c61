//go:build linux && (amd64 || arm64)

package fakekernel

import (
	"errors"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/verbs/driver"
)

// Kind is the type of an [Object].
type Kind uint8

// The kinds of object.
const (
	PD Kind = iota
	MR
	MW
	AH
	CQ
	SRQ
	QP
	XRCD
)

// Object is something that a program has made. Fields that its kind does not
// have are zero.
type Object struct {
	Kind    Kind
	Context *Context
	Handle  uint32        // what the program calls it; never used twice in a context
	Backend driver.Handle // what the backend calls it
	State   any           // the model's

	// What it uses. The CQ of an XRC SRQ is its RecvCQ.
	PD, Domain, SendCQ, RecvCQ, SRQ *Object

	Num        uint32 // of a QP or an XRC SRQ
	Type       driver.QPType
	SignalAll  bool   // the QP was made with sq_sig_all; the model sets the flag
	LKey, RKey uint32 // of a region, and the first RKey of a window

	// The backend's own functions, for a QP or an SRQ. The model must keep to the
	// rules of driver.QP and driver.SendWR.
	PostSend func([]driver.SendWR) (int, error)
	PostRecv func([]driver.RecvWR) (int, error)

	userHandle, cookie uint64
	users              int
	free               func() error // destroys it in the backend

	paths  map[driver.AHAttr]driver.Handle // of a PD
	pages  []byte                          // that stand for a region in the backend
	groups []group                         // of a QP

	cq       driver.CQ
	channel  *stream
	notified atomic.Bool // set by the goroutine that waits on the backend's CQ
	stopWait func()
	overrun  bool
}

// Event raises an asynchronous event of a CQ, QP or SRQ.
func (o *Object) Event(event driver.EventType) {
	o.Context.async.send(abi.Bytes(&abi.AsyncEventDesc{Element: o.userHandle, EventType: uint32(event)}), o)
}

// AH returns the backend's address handle for a path from a QP, for devices that
// carry the path in the WQE. It lasts as long as the QP's PD.
func (o *Object) AH(attr driver.AHAttr) (driver.Handle, error) {
	pd, k := o.PD, o.Context.kernel
	if ah := pd.paths[attr]; ah != nil {
		return ah, nil
	}
	routed := attr
	routed.UDPPort = k.udpPort
	ah, err := k.verbs.CreateAH(pd.Backend, routed)
	if err == nil {
		pd.paths[attr] = ah
	}
	return ah, err
}

func (o *Object) uses() []*Object {
	return slices.DeleteFunc([]*Object{o.PD, o.Domain, o.SendCQ, o.RecvCQ, o.SRQ}, func(u *Object) bool { return u == nil })
}

// backend returns the backend's handle, and nil for no object.
func (o *Object) backend() driver.Handle {
	if o == nil {
		return nil
	}
	return o.Backend
}

// create makes c about a new object, which the backend does not have yet.
func (c *Command) create(o *Object) {
	k := c.Context.kernel
	k.cookie++
	o.Context, o.cookie = c.Context, k.cookie
	c.Object = o
}

// commit enters the object that the backend has made, and returns its handle.
func (o *Object) commit(backend driver.Handle, free func(driver.Handle) error) uint32 {
	ctx := o.Context
	o.Backend, o.Handle = backend, ctx.nextHandle
	o.free = func() error { return free(backend) }
	ctx.nextHandle++
	ctx.objects[o.Handle], ctx.kernel.cookies[o.cookie] = o, o
	for _, used := range o.uses() {
		used.users++
	}
	return o.Handle
}

func (o *Object) destroy() error {
	if o.users > 0 || len(o.groups) > 0 {
		return unix.EBUSY
	}
	if err := o.free(); err != nil {
		return err
	}
	k := o.Context.kernel
	delete(o.Context.objects, o.Handle)
	delete(k.cookies, o.cookie)
	for _, used := range o.uses() {
		used.users--
	}
	if k.config.Model.Destroyed != nil {
		k.config.Model.Destroyed(o)
	}
	return nil
}

// lookup finds an object of the context, or makes the command fail.
func (c *Command) lookup(kind Kind, handle uint32) *Object {
	o := c.Context.objects[handle]
	switch {
	case o == nil:
		c.refuse(unix.ENOENT)
	case o.Kind != kind:
		c.refuse(unix.EINVAL)
	default:
		return o
	}
	return new(Object)
}

func (c *Command) refuse(errno unix.Errno) {
	if c.err == nil {
		c.err = errno
	}
}

// require makes the command fail with EINVAL unless ok.
func (c *Command) require(ok bool) {
	if !ok {
		c.refuse(unix.EINVAL)
	}
}

type group struct {
	gid driver.GID
	lid uint16
}

func (o *Object) leaveGroups() (err error) {
	for _, g := range o.groups {
		err = errors.Join(err, o.Context.kernel.verbs.DetachMulticast(o.Backend, g.gid, g.lid))
	}
	o.groups = nil
	return err
}
