package rig

import (
	"github.com/verbena/verbena/verbs/driver"
	xrcdriver "github.com/verbena/verbena/xrc/driver"
)

// Required returns the attributes that the move up to INIT, RTR or RTS must set,
// besides the state. The suite has its own table, so that it does not share a
// mistake with drivers that use driver.Transport.
func Required(kind driver.QPType, to driver.QPState) driver.AttrMask {
	const (
		place     = driver.AttrPKeyIndex | driver.AttrPort
		peer      = driver.AttrPath | driver.AttrMTU | driver.AttrRemoteQPN | driver.AttrRecvPSN
		responder = driver.AttrResponderResources | driver.AttrRNRTimer
		requester = driver.AttrSendPSN | driver.AttrTimeout | driver.AttrRetries | driver.AttrRNRRetries | driver.AttrInitiatorDepth
	)
	var moves [3]driver.AttrMask
	switch kind {
	case driver.UD:
		moves = [...]driver.AttrMask{place | driver.AttrQKey, 0, driver.AttrSendPSN}
	case driver.UC:
		moves = [...]driver.AttrMask{place | driver.AttrAccess, peer, driver.AttrSendPSN}
	case xrcdriver.TypeSend:
		moves = [...]driver.AttrMask{place | driver.AttrAccess, peer, requester}
	case xrcdriver.TypeRecv:
		moves = [...]driver.AttrMask{place | driver.AttrAccess, peer | responder, driver.AttrSendPSN | driver.AttrTimeout}
	default:
		moves = [...]driver.AttrMask{place | driver.AttrAccess, peer | responder, requester}
	}
	return moves[to-driver.StateInit]
}
