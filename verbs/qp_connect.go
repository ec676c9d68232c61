package verbs

import (
	"cmp"
	"fmt"
	"time"

	"github.com/verbena/verbena/verbs/driver"
)

// RetryForever is the count of RNR retries that never runs out.
const RetryForever = 7

const (
	defaultTimeoutCode = 14 // 67 ms
	// A device that is a process does not answer while that process is paused or
	// busy. With all retries, this outlasts a silence of 30 s.
	probingTimeoutCode = 20 // 4.3 s
	defaultRNRCode     = 12 // 0.64 ms
	maxRetries         = 7
)

// ConnectOption changes one default of [QP.Connect]. It is given all the
// attributes that Connect is about to set, and may be called more than once.
type ConnectOption func(*QPAttr)

// WithTrafficClass sets the traffic class, which on RoCE v2 is the IP type of
// service. The default is 0.
func WithTrafficClass(class uint8) ConnectOption {
	return func(a *QPAttr) { a.Path.TrafficClass = class }
}

// WithServiceLevel sets the service level. The default is 0.
func WithServiceLevel(level uint8) ConnectOption {
	return func(a *QPAttr) { a.Path.ServiceLevel = level }
}

// WithMTU sets the path MTU, on which both ends must agree. The default is the
// largest that both ports can carry.
func WithMTU(mtu MTU) ConnectOption { return func(a *QPAttr) { a.MTU = mtu } }

// WithACKTimeout sets how long to wait for an ACK, rounded up to 4.096 µs
// times a power of two. 0 is for ever. The default is 67 ms. On a device with
// [FeatureProbes] it is 4.3 s, so that a peer may be silent for 30 s, unless
// [WithRetries] is given.
func WithACKTimeout(d time.Duration) ConnectOption {
	return func(a *QPAttr) {
		for a.Timeout = 0; d != 0 && a.Timeout < 31 && driver.ACKTimeout(a.Timeout) < max(d, 1); {
			a.Timeout++
		}
	}
}

// WithRetries sets how often to send again after a timeout, from 0 to 7. The
// default is 7. Without [WithACKTimeout], the timeout is then 67 ms on every device.
func WithRetries(n uint8) ConnectOption { return func(a *QPAttr) { a.Retries = n } }

// WithRNRRetries sets how often to send again when the peer has posted no
// receive, from 0 to 6. The default is [RetryForever].
func WithRNRRetries(n uint8) ConnectOption { return func(a *QPAttr) { a.RNRRetries = n } }

// WithRNRDelay sets how long the peer waits when this QP has no receive posted,
// rounded up to a step between 0.01 and 655.36 ms. The default is 0.64 ms.
func WithRNRDelay(d time.Duration) ConnectOption {
	return func(a *QPAttr) {
		for a.RNRTimer = 1; a.RNRTimer != 0 && driver.RNRDelay(a.RNRTimer) < d; {
			a.RNRTimer = (a.RNRTimer + 1) % 32
		}
	}
}

// Connect takes a QP from state INIT or RESET to RTS, connected to peer, which
// is the other side's [QP.Endpoint]. No packet is sent: the other side must
// connect too, and until it has, requests are retried.
//
// A device with [FeatureIWARP] connects only through package cm. There the error
// wraps errors.ErrUnsupported.
func (qp *QP) Connect(peer Endpoint, options ...ConnectOption) error {
	return failed("Connect", qp.inState(func(from QPState) error {
		switch {
		case qp.transport.Like == UD:
			return fmt.Errorf("%w: a UD QP has no connection; see QP.PathTo and PD.CreateAH", ErrInvalid)
		case qp.transport.IWARP:
			return qp.transport.CheckModify(from, &QPAttr{State: StateRTS}, AttrState)
		case from > StateInit:
			return fmt.Errorf("%w: the QP is in state %v; move it to RESET first", ErrInvalid, from)
		case peer.QPN == 0:
			return fmt.Errorf("%w: the peer's QPN is 0; pass the other side's Endpoint", ErrInvalid)
		case peer.Type != 0 && peer.Type != qp.transport.Peer:
			return fmt.Errorf("%w: the peer's Type is %v, which cannot talk to %s", ErrInvalid, peer.Type, qp.transport.Name)
		}
		path := qp.PathTo(peer)
		own := qp.endpoint()
		qp.mu.Lock()
		attr := qp.initial
		qp.mu.Unlock()
		attr.Path = path
		attr.MTU = min(own.MTU, cmp.Or(peer.MTU, own.MTU))
		attr.RemoteQPN, attr.RecvPSN = peer.QPN, peer.PSN
		attr.InitiatorDepth, attr.ResponderResources = min(own.InitiatorDepth, peer.ResponderResources), own.ResponderResources
		attr.Timeout = defaultTimeoutCode
		if qp.obj.hca.attr.Features&FeatureProbes != 0 {
			attr.Timeout = probingTimeoutCode
		}
		attr.Retries = maxRetries
		attr.RNRRetries = RetryForever
		attr.RNRTimer = defaultRNRCode
		for _, option := range options {
			option(&attr)
		}
		if attr.Timeout == probingTimeoutCode && setsOnlyRetries(options, attr) {
			attr.Timeout = defaultTimeoutCode
		}
		return qp.advance(from, StateRTS, attr)
	}))
}

// setsOnlyRetries reports whether options set the retry count and leave the
// timeout. They may set either to its default, so it tries them on a copy of the
// result that has other values.
func setsOnlyRetries(options []ConnectOption, result QPAttr) bool {
	const unsetTimeout, unsetRetries = defaultTimeoutCode, maxRetries + 1
	result.Timeout = unsetTimeout
	result.Retries = unsetRetries
	for _, option := range options {
		option(&result)
	}
	return result.Timeout == unsetTimeout && result.Retries != unsetRetries
}
