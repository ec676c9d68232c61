package verbs

import "errors"

// Query returns the state and attributes of the QP, as the device has them. A
// device that cannot be asked, such as MANA, has those that were last set, and
// its QP shows as failed once [QP.Err] knows why.
func (qp *QP) Query() (QPAttr, error) {
	return query(&qp.obj, "Query", func() (QPAttr, error) {
		attr, _, err := qp.attributes()
		return attr, err
	})
}

// attributes asks the device, since an error moves a QP on its own. If the device
// cannot tell, it returns the QP's own record, and asked is false.
func (qp *QP) attributes() (attr QPAttr, asked bool, err error) {
	c := qp.obj.hca
	attr, err = c.table.QueryQP(qp.obj.handle)
	if !errors.Is(err, errors.ErrUnsupported) {
		return attr, true, err
	}
	_, err = c.table.QueryDevice(c.obj.handle) // only to learn of a removal
	if err != nil {
		return QPAttr{}, false, err
	}
	return qp.recorded(), false, nil
}

func (qp *QP) recorded() QPAttr {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	attr := qp.set
	switch {
	case qp.cause == nil || attr.State == StateError:
	case qp.transport.Like != RC && qp.cause.ID != nil && attr.State >= StateRTS:
		// A failed completion does not say which queue it is from. SQE is the guess
		// that leaves every move open, for the device to judge.
		attr.State = StateSQE
	default:
		attr.State = StateError
	}
	attr.CurrentState = attr.State
	attr.Cap = qp.cap
	return attr
}

// inState runs change with the QP's state, while no other call changes it.
func (qp *QP) inState(change func(QPState) error) error {
	return qp.controlled(func() error {
		now, _, err := qp.attributes()
		if err != nil {
			return err
		}
		return change(now.State)
	})
}

// controlled runs call while the QP stays open and no other call changes its state.
func (qp *QP) controlled(call func() error) error {
	return qp.obj.hca.use(func() error {
		qp.control.Lock()
		defer qp.control.Unlock()
		return call()
	}, qp)
}

// record notes a change that the device has accepted. The caller holds qp.mu.
func (qp *QP) record(attr *QPAttr, mask AttrMask) {
	if attr.State == StateReset {
		qp.set = QPAttr{}
	}
	set := &qp.set
	set.State = attr.State
	copyIf(mask&AttrAccess, &set.Access, attr.Access)
	copyIf(mask&AttrPKeyIndex, &set.PKeyIndex, attr.PKeyIndex)
	copyIf(mask&AttrPort, &set.Port, attr.Port)
	copyIf(mask&AttrQKey, &set.QKey, attr.QKey)
	copyIf(mask&AttrPath, &set.Path, attr.Path)
	copyIf(mask&AttrMTU, &set.MTU, attr.MTU)
	copyIf(mask&AttrTimeout, &set.Timeout, attr.Timeout)
	copyIf(mask&AttrRetries, &set.Retries, attr.Retries)
	copyIf(mask&AttrRNRRetries, &set.RNRRetries, attr.RNRRetries)
	copyIf(mask&AttrRNRTimer, &set.RNRTimer, attr.RNRTimer)
	copyIf(mask&AttrRecvPSN, &set.RecvPSN, attr.RecvPSN)
	copyIf(mask&AttrSendPSN, &set.SendPSN, attr.SendPSN)
	copyIf(mask&AttrInitiatorDepth, &set.InitiatorDepth, attr.InitiatorDepth)
	copyIf(mask&AttrResponderResources, &set.ResponderResources, attr.ResponderResources)
	copyIf(mask&AttrRemoteQPN, &set.RemoteQPN, attr.RemoteQPN)
	copyIf(mask&AttrAltPath, &set.AltPath, attr.AltPath)
	copyIf(mask&AttrAltPath, &set.AltPKeyIndex, attr.AltPKeyIndex)
	copyIf(mask&AttrAltPath, &set.AltTimeout, attr.AltTimeout)
	copyIf(mask&AttrMigration, &set.Migration, attr.Migration)
}

func copyIf[T any](named AttrMask, field *T, value T) {
	if named != 0 {
		*field = value
	}
}
