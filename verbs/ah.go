package verbs

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/verbena/verbena/verbs/driver"
)

// AH is an address handle: the path of a UD send. Keep it open until the sends
// that use it have completed. If its local address leaves the port and returns at
// another GID index, it follows, soon after EventGIDChange.
type AH struct {
	obj object
	pd  driver.Handle
	// current lies apart, or a post's load would make its requests escape to the heap.
	current *atomic.Pointer[ahVersion]

	// Once the AH is open, only Context.followGIDs and then Close use these.
	source   GIDEntry // the local address, on Ethernet
	replaced []driver.Handle
}

// CreateAH returns an address handle. [QP.PathTo] and [QP.PathFrom] make attr.
func (pd *PD) CreateAH(attr AHAttr) (*AH, error) {
	c := pd.obj.hca
	if c.attr.Features&FeatureUD == 0 {
		return nil, failed("CreateAH", fmt.Errorf("the device has no UD: %w", errors.ErrUnsupported))
	}
	ah := &AH{pd: pd.obj.handle, current: new(atomic.Pointer[ahVersion])}
	err := c.create(ah, "AH", []Object{pd}, func() (handle driver.Handle, err error) {
		ah.source, err = c.checkPath("", &attr)
		if err != nil {
			return nil, err
		}
		handle, err = c.table.CreateAH(ah.pd, attr)
		ah.current.Store(&ahVersion{handle, attr})
		return handle, err
	}, ah.destroy)
	if err != nil {
		return nil, failed("CreateAH", err)
	}
	return ah, nil
}

func (ah *AH) destroy() error {
	if err := ah.destroyReplaced(); err != nil {
		return err
	}
	return gone(ah.obj.hca.table.DestroyAH(ah.handle()))
}

func (ah *AH) handle() driver.Handle { return ah.current.Load().handle }

func (ah *AH) base() *object {
	if ah == nil {
		return nil
	}
	return &ah.obj
}

func (ah *AH) String() string { return ah.obj.String() }

// Attr returns what the handle was created with, and the GID index that it uses now.
func (ah *AH) Attr() AHAttr {
	if ah.current == nil {
		return AHAttr{}
	}
	return ah.current.Load().attr
}

// Close frees the handle.
func (ah *AH) Close() error { return ah.obj.close() }
