package verbs

import (
	"errors"
	"fmt"
	"slices"
)

type multicastGroup struct {
	gid GID
	lid uint16
}

// AttachMulticast makes a UD QP receive what is sent to a group. On RoCE the
// group is an IP multicast address, and lid is 0. Attaching twice is the same as
// once. Close detaches.
//
// NICs and switches learn of the join a moment after the call returns. What
// other hosts send before then may be lost.
func (qp *QP) AttachMulticast(group GID, lid uint16) error {
	c, g := qp.obj.hca, multicastGroup{group, lid}
	return failed("AttachMulticast", c.use(func() error {
		qp.control.Lock()
		defer qp.control.Unlock()
		switch {
		case c.attr.MaxMulticastGroups == 0:
			return fmt.Errorf("the device has no multicast: %w", errors.ErrUnsupported)
		case qp.transport.Like != UD:
			return fmt.Errorf("%w: only a UD QP can join a group, and this is %s", ErrInvalid, qp.transport.Name)
		case !group.Addr().IsMulticast():
			return fmt.Errorf("%w: %v is not a multicast address", ErrInvalid, group.Addr())
		case slices.Contains(qp.groups, g):
			return nil
		}
		err := c.table.AttachMulticast(qp.obj.handle, group, lid)
		if err == nil {
			qp.groups = append(qp.groups, g)
		}
		return err
	}, qp))
}

// DetachMulticast undoes AttachMulticast.
func (qp *QP) DetachMulticast(group GID, lid uint16) error {
	return failed("DetachMulticast", qp.obj.hca.use(func() error {
		qp.control.Lock()
		defer qp.control.Unlock()
		return qp.detach(multicastGroup{group, lid})
	}, qp))
}

func (qp *QP) detach(g multicastGroup) error {
	i := slices.Index(qp.groups, g)
	if i < 0 {
		return fmt.Errorf("%w: the QP is not attached to %v", ErrInvalid, g.gid.Addr())
	}
	err := gone(qp.obj.hca.table.DetachMulticast(qp.obj.handle, g.gid, g.lid))
	if err == nil {
		qp.groups = slices.Delete(qp.groups, i, i+1)
	}
	return err
}
