package verbs

import "github.com/verbena/verbena/verbs/driver"

// This file is for packages that add an interface beside verbs. They get its
// table with iface.Query on the Context, and join its objects to those of verbs
// here. Each callback gets the driver's handles of the objects listed, in order.

// Borrow is for packages that add an interface. It runs call with the driver's
// handles of the objects, which stay open meanwhile. call must not close them.
func (c *Context) Borrow(call func(handles []driver.Handle) error, objects ...Object) error {
	return c.use(func() error { return call(handlesOf(objects)) }, objects...)
}

func handlesOf(objects []Object) []driver.Handle {
	handles := make([]driver.Handle, len(objects))
	for i, o := range objects {
		handles[i] = o.base().handle
		if ah, ok := o.(*AH); ok {
			handles[i] = ah.handle() // which follows its address
		}
	}
	return handles
}

// Resource is an object of another interface, whose lifetime verbs tracks: it
// keeps what it uses from closing, refuses to close while it is used, and closes
// with its Context or PD.
type Resource struct{ obj object }

// Adopt is for packages that add an interface. It calls create, and returns the
// result as a Resource that uses the listed objects. kind names it in errors.
func (c *Context) Adopt(kind string, create func(handles []driver.Handle) (driver.Handle, error), destroy func(driver.Handle) error, uses ...Object) (*Resource, error) {
	r := new(Resource)
	err := c.create(r, kind, uses,
		func() (driver.Handle, error) { return create(handlesOf(uses)) },
		func() error { return gone(destroy(r.obj.handle)) })
	if err != nil {
		return nil, err
	}
	return r, nil
}

func (r *Resource) base() *object {
	if r == nil {
		return nil
	}
	return &r.obj
}

func (r *Resource) String() string { return r.obj.String() }

// Close destroys the resource.
func (r *Resource) Close() error { return r.obj.close() }

// AdoptQP is for packages that add an interface. It is CreateQP with another
// transport and another call in place of the driver's. The QP has a send queue
// only if config has a SendCQ, and a receive queue only if it has a RecvCQ. List
// its PD, if it has one, among what it uses.
func (c *Context) AdoptQP(transport driver.Transport, config QPConfig, create func(config driver.QPConfig, handles []driver.Handle) (driver.QP, error), uses ...Object) (*QP, error) {
	return c.newQP(transport, config, uses[:len(uses):len(uses)], func(config driver.QPConfig) (driver.QP, error) {
		return create(config, handlesOf(uses))
	})
}

// AdoptSRQ is for packages that add an interface. It is CreateSRQ with another
// call in place of the driver's. The PD's handle comes before those listed.
func (pd *PD) AdoptSRQ(config SRQConfig, create func(config driver.SRQConfig, handles []driver.Handle) (driver.SRQ, error), uses ...Object) (*SRQ, error) {
	return pd.newSRQ(config, uses, func(config driver.SRQConfig) (driver.SRQ, error) {
		return create(config, handlesOf(append([]Object{pd}, uses...)))
	})
}
