// Package qphook lets package cm learn that a QP has failed, without taking the
// QP's completions or events from its owner. Package verbs sets the functions when
// it is initialised. Each qp is a *verbs.QP.
package qphook

var (
	// Notify has failed called whenever a completion or an event shows that the QP
	// has failed. failed must neither block nor use the QP. nil ends the calls.
	Notify func(qp any, failed func())
	// Failed asks the device whether the QP has moved to state ERR by itself.
	Failed func(qp any) bool
	// Start moves a QP from RESET to INIT on a port, with the rights it was created with.
	Start func(qp any, port uint8) error
	// Connected says that the connection manager takes an iWARP QP to RTS.
	Connected func(qp any)
)
