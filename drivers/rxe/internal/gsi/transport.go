package gsi

import (
	"fmt"

	"github.com/verbena/verbena/cm/driver"
	verbs "github.com/verbena/verbena/verbs/driver"
	xrc "github.com/verbena/verbena/xrc/driver"
)

// ownType returns the QP type of a protocol, where the caller chooses none.
func ownType(protocol driver.Protocol) verbs.QPType {
	if protocol == driver.ProtocolUDP {
		return verbs.UD
	}
	return verbs.RC
}

// setType takes the Type of a config. xrcType is the end of XRC that fits the ID's side.
func (id *ID) setType(chosen, xrcType verbs.QPType) error {
	switch {
	case chosen == 0 || chosen == id.qpType:
		return nil
	case id.protocol != driver.ProtocolIB:
		return fmt.Errorf("%w: protocol %v is for %v QPs; use protocol %v", driver.ErrInvalid, id.protocol, id.qpType, driver.ProtocolIB)
	case chosen != verbs.UC && chosen != verbs.UD && chosen != xrcType:
		return fmt.Errorf("%w: this side of a connection cannot have a QP of type %d", driver.ErrInvalid, chosen)
	}
	id.qpType = chosen
	return nil
}

// setTransport says in a REQ which type of QP its sender has.
func (m *Message) setTransport(own verbs.QPType) {
	switch own {
	case verbs.UC:
		m.Transport = transportUC
	case xrc.TypeSend:
		m.Transport, m.ExtendedTransport = transportExtended, extendedXRC
	default:
		m.Transport = transportRC
	}
}

// wantedType returns the type of QP that a request asks for, or 0 if it is unknown.
func (m *Message) wantedType() verbs.QPType {
	switch {
	case m.Kind == SIDRReq:
		return verbs.UD
	case m.Transport == transportRC:
		return verbs.RC
	case m.Transport == transportUC:
		return verbs.UC
	case m.Transport == transportExtended && m.ExtendedTransport == extendedXRC:
		return xrc.TypeRecv
	}
	return 0
}
