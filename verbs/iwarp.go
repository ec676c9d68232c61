package verbs

import "github.com/verbena/verbena/internal/qphook"

func init() {
	qphook.Start = func(qp any, port uint8) error { return qp.(*QP).startOn(port) }
	qphook.Connected = func(qp any) { qp.(*QP).connected() }
}

// startOn does for an iWARP QP in RESET what Connect would do first.
func (qp *QP) startOn(port uint8) error {
	qp.mu.Lock()
	attr := qp.initial
	qp.mu.Unlock()
	attr.State = StateInit
	attr.Port = port
	return qp.Modify(attr, AttrState|AttrPort|AttrPKeyIndex|AttrAccess)
}

// connected opens the send queue of an iWARP QP, which reaches RTS without Modify.
func (qp *QP) connected() {
	qp.control.Lock()
	defer qp.control.Unlock()
	qp.send.mu.Lock()
	defer qp.send.mu.Unlock()
	if qp.send.refuse == errNotConnected { //nolint:errorlint // it is stored as it is
		qp.send.refuse = nil
		qp.wasReady = true
	}
}

// iwarpHint names the rule of iWARP that may explain a failure.
func iwarpHint(status Status) string {
	if status == StatusLocalProtection {
		return "on iWARP the destination of a read needs RemoteWrite"
	}
	return ""
}
