package verbs

import "github.com/verbena/verbena/verbs/driver"

// PD is a protection domain. A QP reaches only the memory of its own PD.
type PD struct{ obj object }

// AllocPD returns a new protection domain.
func (c *Context) AllocPD() (*PD, error) {
	pd := &PD{obj: object{stage: stageDomains}}
	err := c.create(pd, "PD", nil,
		func() (driver.Handle, error) { return c.table.AllocPD(c.obj.handle) },
		func() error { return gone(c.table.DeallocPD(pd.obj.handle)) })
	if err != nil {
		return nil, failed("AllocPD", err)
	}
	return pd, nil
}

func (pd *PD) base() *object {
	if pd == nil {
		return nil
	}
	return &pd.obj
}

func (pd *PD) String() string { return pd.obj.String() }

// Context returns the context that the PD belongs to.
func (pd *PD) Context() *Context { return pd.obj.hca }

// Close closes all that was created from the PD, and then the PD.
func (pd *PD) Close() error { return pd.obj.close() }
