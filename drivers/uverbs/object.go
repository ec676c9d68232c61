package uverbs

import (
	"errors"
	"fmt"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
)

// Object is what all of the kernel's objects have.
type Object struct {
	_       struct{}
	Context *Context
	// Handle is the kernel's name for the object, from Create on.
	Handle uint32
	// Private is the driver's.
	Private any
	// Release, if set, frees the driver's part. It runs once: after the kernel's
	// object is destroyed, or when the driver's hook has failed.
	Release func()

	undo *Call // destroys the kernel's object, if there is one
}

// created records the handle, and the command that takes it back.
func (o *Object) created(handle uint32, cmd abi.Cmd, in, out []byte) {
	o.Handle, o.undo = handle, o.Context.newCommand(cmd, in, out, UData{})
}

func (o *Object) destroy() error {
	if o.undo != nil {
		// This is tried even after removal: until the context has let go, the device may be at work.
		if err := o.undo.run(); err != nil && !errors.Is(err, iface.ErrRemoved) {
			return err
		}
	}
	if o.Release != nil {
		o.Release()
	}
	return nil
}

// abandon cleans up after a hook that failed with err.
func (o *Object) abandon(err error) error {
	if failed := o.destroy(); failed != nil {
		return errors.Join(err, failed)
	}
	return err
}

// u32 converts a size that has been checked against the device's limits.
func u32(n int) uint32 { return uint32(n) }

func (o *Object) exists() bool { return o.undo != nil }

// creatable is an object that a hook makes.
type creatable interface {
	Create(UData) error
	exists() bool
}

// runHook runs a hook, or creates the object with no data of the driver's.
func runHook[T creatable](hook func(T) error, object T) error {
	if hook == nil {
		return object.Create(UData{})
	}
	return hook(object)
}

// createWith is runHook for an object that the kernel must know.
func createWith[T creatable](hook func(T) error, object T) error {
	err := runHook(hook, object)
	if err == nil && !object.exists() {
		return fmt.Errorf("the driver's hook for a %T has not called Create", object)
	}
	return err
}
