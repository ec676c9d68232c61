package verbs

import (
	"errors"
	"fmt"

	"github.com/verbena/verbena/verbs/driver"
)

// AH is an address handle: the path of a UD send. Keep it open until the sends
// that use it have completed.
type AH struct {
	obj  object
	attr AHAttr
}

// CreateAH returns an address handle. [QP.PathTo] and [QP.PathFrom] make attr.
func (pd *PD) CreateAH(attr AHAttr) (*AH, error) {
	c := pd.obj.hca
	if c.attr.Features&FeatureUD == 0 {
		return nil, failed("CreateAH", fmt.Errorf("the device has no UD: %w", errors.ErrUnsupported))
	}
	ah := &AH{attr: attr}
	err := c.create(ah, "AH", []Object{pd}, func() (driver.Handle, error) {
		if err := c.checkPath("", &attr); err != nil {
			return nil, err
		}
		return c.table.CreateAH(pd.obj.handle, attr)
	}, func() error { return gone(c.table.DestroyAH(ah.obj.handle)) })
	if err != nil {
		return nil, failed("CreateAH", err)
	}
	return ah, nil
}

func (ah *AH) base() *object {
	if ah == nil {
		return nil
	}
	return &ah.obj
}

func (ah *AH) String() string { return ah.obj.String() }

// Attr returns what the handle was created with.
func (ah *AH) Attr() AHAttr { return ah.attr }

// Close frees the handle.
func (ah *AH) Close() error { return ah.obj.close() }
