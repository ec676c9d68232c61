package queue

import (
	"errors"
	"fmt"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

// Modify checks all the attributes, and then sets them.
func (q *QP) Modify(attr *driver.QPAttr, mask driver.AttrMask) error {
	if err := q.checkModify(attr, mask); err != nil {
		return err
	}
	q.setAttributes(attr, mask)
	if mask&driver.AttrState != 0 {
		q.enter(attr.State, mask&driver.AttrNotifyDrain != 0 && attr.NotifyDrain)
	}
	return nil
}

func (q *QP) checkModify(attr *driver.QPAttr, mask driver.AttrMask) error {
	if err := q.transport.CheckModify(q.State, attr, mask); err != nil {
		return err
	}
	leavesSQD := mask&driver.AttrState != 0 && (attr.State == driver.StateReset || attr.State == driver.StateError)
	switch {
	case mask&driver.AttrAltPath != 0, mask&driver.AttrMigration != 0 && attr.Migration != driver.MigrationMigrated:
		return fmt.Errorf("the device has no path migration: %w", errors.ErrUnsupported)
	case mask&driver.AttrPort != 0 && attr.Port != 1:
		return fmt.Errorf("%w: Port is %d, and the device has only port 1", driver.ErrInvalid, attr.Port)
	case mask&driver.AttrPKeyIndex != 0 && attr.PKeyIndex != 0:
		return fmt.Errorf("%w: PKeyIndex is %d, and the table has only index 0", driver.ErrInvalid, attr.PKeyIndex)
	case mask&driver.AttrMTU != 0 && attr.MTU > q.Group.MTU():
		return fmt.Errorf("%w: MTU is %v, and the port carries %v", driver.ErrInvalid, attr.MTU, q.Group.MTU())
	case mask&driver.AttrInitiatorDepth != 0 && attr.InitiatorDepth > MaxReadDepth:
		return checkRange("InitiatorDepth", int(attr.InitiatorDepth), 0, MaxReadDepth)
	case mask&driver.AttrResponderResources != 0 && attr.ResponderResources > MaxReadDepth:
		return checkRange("ResponderResources", int(attr.ResponderResources), 0, MaxReadDepth)
	case q.Query().Draining && !leavesSQD:
		return fmt.Errorf("%w: the send queue has not yet drained", driver.ErrInvalid)
	}
	return nil
}

func set[T any](field *T, value T, wanted driver.AttrMask) {
	if wanted != 0 {
		*field = value
	}
}

func (q *QP) setAttributes(attr *driver.QPAttr, mask driver.AttrMask) {
	a := &q.Attr
	set(&a.Access, attr.Access, mask&driver.AttrAccess)
	set(&a.Port, attr.Port, mask&driver.AttrPort)
	set(&a.QKey, attr.QKey, mask&driver.AttrQKey)
	set(&a.Path, attr.Path, mask&driver.AttrPath)
	set(&a.MTU, attr.MTU, mask&driver.AttrMTU)
	set(&a.Timeout, attr.Timeout, mask&driver.AttrTimeout)
	set(&a.Retries, attr.Retries, mask&driver.AttrRetries)
	set(&a.RNRRetries, attr.RNRRetries, mask&driver.AttrRNRRetries)
	set(&a.RNRTimer, attr.RNRTimer, mask&driver.AttrRNRTimer)
	set(&a.InitiatorDepth, attr.InitiatorDepth, mask&driver.AttrInitiatorDepth)
	set(&a.ResponderResources, attr.ResponderResources, mask&driver.AttrResponderResources)
	set(&a.RemoteQPN, attr.RemoteQPN, mask&driver.AttrRemoteQPN)
	set(&q.Expected, wire.PSN(attr.RecvPSN), mask&driver.AttrRecvPSN)
	if q.Service == wire.UD {
		a.MTU = q.Group.MTU()
	}
	q.MTUShift = 7 + uint8(a.MTU)
	if mask&driver.AttrResponderResources != 0 {
		q.resp.provide(q.Resources())
	}
	if mask&driver.AttrSendPSN != 0 {
		q.SQ.start(uint64(attr.SendPSN))
	}
}

func (q *QP) enter(state driver.QPState, notifyDrain bool) {
	switch state {
	case driver.StateReset:
		q.Reset()
	case driver.StateError:
		q.enterError()
	case driver.StateSQD:
		q.State = state
		q.SQ.notifyDrain = notifyDrain
		q.checkDrained()
	case driver.StateRTS:
		q.State = state
		q.failure = driver.Failure{}
	default:
		q.State = state
	}
}
