package driver

import (
	"errors"
	"fmt"
)

// Transport holds the rules of one QP type. An interface that adds a type
// describes it as a variant of RC, UC or UD.
type Transport struct {
	_    struct{}
	Type QPType
	Name string
	Like QPType   // RC, UC or UD: whose opcodes and transitions it has
	Peer QPType   // the type at the other end
	Omit AttrMask // the attributes of Like that it does not need
	// IWARP is set for an RC QP of a device with FeatureIWARP. ModifyQP takes it only
	// to INIT and to ERR, and it serves one connection.
	IWARP bool
}

// Transport returns the rules of RC, UC or UD. For another type it returns an
// error that wraps errors.ErrUnsupported.
func (t QPType) Transport() (Transport, error) {
	if t != RC && t != UC && t != UD {
		return Transport{}, fmt.Errorf("QP type %d is none of RC, UC and UD: %w", t, errors.ErrUnsupported)
	}
	return Transport{Type: t, Name: t.String(), Like: t, Peer: t}, nil
}

// Opcodes returns the operations that the specification allows. The set grows
// with the interface, so a driver lists its own in DeviceAttr.Opcodes instead.
func (t Transport) Opcodes() OpcodeSet {
	switch t.Like {
	case RC:
		return rcOpcodes
	case UD:
		return udOpcodes
	}
	return ucOpcodes
}

// Transition returns the attributes that a move between two states must set,
// and those that it may set besides. ok is false if there is no such move.
func (t Transport) Transition(from, to QPState) (required, optional AttrMask, ok bool) {
	pick := func(ud, uc, rcExtra AttrMask) AttrMask {
		switch t.Like {
		case UD:
			return ud
		case UC:
			return uc
		}
		return uc | rcExtra
	}
	const initiator = AttrTimeout | AttrRetries | AttrRNRRetries | AttrInitiatorDepth
	const responder = AttrResponderResources | AttrRNRTimer
	initial := AttrPKeyIndex | AttrPort | pick(AttrQKey, AttrAccess, 0)
	running := AttrCurrentState | pick(AttrQKey, AttrAccess|AttrAltPath|AttrMigration, AttrRNRTimer)

	type move struct{ from, to QPState }
	switch (move{from, to}) {
	case move{StateReset, StateInit}:
		required = initial
	case move{StateInit, StateInit}:
		optional = initial
	case move{StateInit, StateRTR}:
		required = pick(0, AttrPath|AttrMTU|AttrRemoteQPN|AttrRecvPSN, responder)
		optional = AttrPKeyIndex | pick(AttrQKey, AttrAccess|AttrAltPath, 0)
	case move{StateRTR, StateRTS}:
		required, optional = AttrSendPSN|pick(0, 0, initiator), running
	case move{StateRTS, StateRTS}, move{StateSQD, StateRTS}:
		optional = running
	case move{StateRTS, StateSQD}:
		optional = AttrNotifyDrain
	case move{StateSQD, StateSQD}:
		optional = AttrPKeyIndex | pick(AttrQKey, AttrPath|AttrAltPath|AttrAccess|AttrMigration, AttrPort|initiator|responder)
	case move{StateSQE, StateRTS}:
		optional = AttrCurrentState | pick(AttrQKey, AttrAccess, 0)
	default:
		if to != StateReset && (to != StateError || from == StateReset) {
			return 0, 0, false
		}
	}
	return required &^ t.Omit, optional &^ t.Omit, true
}

// CheckModify returns an error that wraps ErrInvalid unless the specification
// allows this change of a QP that is in state from: the move, its attributes and
// their ranges. What depends on the device is left to the driver. For a move that
// only iWARP lacks, the error wraps errors.ErrUnsupported.
func (t Transport) CheckModify(from QPState, attr *QPAttr, mask AttrMask) error {
	to := from
	if mask&AttrState != 0 {
		to = attr.State
	}
	if t.IWARP {
		if err := checkIWARPMove(from, to); err != nil {
			return err
		}
	}
	required, optional, ok := t.Transition(from, to)
	switch extra := mask &^ (required | optional | AttrState); {
	case !ok:
		return fmt.Errorf("%w: a QP cannot move from %v to %v", ErrInvalid, from, to)
	case required&^mask != 0:
		return fmt.Errorf("%w: moving %s from %v to %v needs %v too", ErrInvalid, t.Name, from, to, required&^mask)
	case extra != 0:
		return fmt.Errorf("%w: moving %s from %v to %v cannot set %v", ErrInvalid, t.Name, from, to, extra)
	case mask&AttrCurrentState != 0 && attr.CurrentState != from:
		return fmt.Errorf("%w: CurrentState is %v, but the QP is in %v", ErrInvalid, attr.CurrentState, from)
	case mask&AttrAccess != 0 && attr.Access&^(RemoteAccess|LocalWrite) != 0:
		return fmt.Errorf("%w: Access %v is not a right of a QP", ErrInvalid, attr.Access&^(RemoteAccess|LocalWrite))
	case mask&AttrMTU != 0 && attr.MTU.Bytes() == 0:
		return fmt.Errorf("%w: MTU code %d is none of MTU256 to MTU4096", ErrInvalid, attr.MTU)
	}
	const max24 = 1<<24 - 1
	for _, field := range []struct {
		bit        AttrMask
		value, max uint32
	}{
		{AttrTimeout, uint32(attr.Timeout), 31}, {AttrRNRTimer, uint32(attr.RNRTimer), 31},
		{AttrRetries, uint32(attr.Retries), 7}, {AttrRNRRetries, uint32(attr.RNRRetries), 7},
		{AttrRecvPSN, attr.RecvPSN, max24}, {AttrSendPSN, attr.SendPSN, max24}, {AttrRemoteQPN, attr.RemoteQPN, max24},
		{AttrMigration, uint32(attr.Migration), uint32(MigrationArmed)},
	} {
		if mask&field.bit != 0 && field.value > field.max {
			return fmt.Errorf("%w: %v is %d, and the largest is %d", ErrInvalid, field.bit, field.value, field.max)
		}
	}
	return nil
}

func checkIWARPMove(from, to QPState) error {
	switch {
	case to == StateReset && from != StateReset:
		return fmt.Errorf("an iWARP QP cannot be reset; create a new one: %w", errors.ErrUnsupported)
	case to == StateRTR, to == StateRTS, to == StateSQD:
		return fmt.Errorf("an iWARP QP connects only through package cm, as in cm.Dial with cm.WithQP: %w", errors.ErrUnsupported)
	}
	return nil
}
