package cm

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/verbena/verbena/verbs"
)

// Service is a UD QP that was found by its IP address and port.
type Service struct {
	_ struct{}
	// Path is for verbs.PD.CreateAH.
	Path      verbs.AHAttr
	QPN, QKey uint32
	// PrivateData is that of the answer, padded with zeros.
	PrivateData []byte
}

// Lookup asks the listener on address, which has [ProtocolUDP], how to send to
// its service from a UD QP of hca. [OpenDevice] finds the hca for an address.
// It tries those of a name's addresses that hca leads to, as [Dial] does.
func Lookup(ctx context.Context, hca *verbs.Context, address string, options ...Option) (Service, error) {
	service, err := lookUpService(ctx, hca, address, options)
	return service, failed("Lookup", address, err)
}

func lookUpService(ctx context.Context, hca *verbs.Context, address string, options []Option) (Service, error) {
	if hca == nil {
		return Service{}, fmt.Errorf("%w: the Context is nil; see OpenDevice", ErrInvalid)
	}
	var service Service
	options = slices.Concat(options, []Option{WithDevice(hca), WithProtocol(ProtocolUDP)})
	_, err := eachRoute(ctx, address, options, func(ctx context.Context, e *end) error {
		if err := checkData(e.settings.data, MaxLookupData, "lookup"); err != nil {
			return errors.Join(err, e.free())
		}
		reply, err := e.ask(ctx, Params{PrivateData: e.settings.data})
		if err := errors.Join(err, e.free()); err != nil {
			return err
		}
		service = Service{Path: reply.Attr.Path, QPN: reply.Attr.RemoteQPN, QKey: reply.Attr.QKey, PrivateData: reply.Peer.PrivateData}
		return nil
	})
	return service, err
}

// Answer answers a lookup with qp, a UD QP of r.Context() that was created with
// [QKey]. One QP can answer any number of lookups.
func (r *Request) Answer(qp *verbs.QP, options ...Option) error {
	s, err := r.settings.with(options)
	if err == nil {
		err = r.spend(func() error { return r.checkAnswer(qp, s.data) })
	}
	if err == nil {
		err = errors.Join(lostPeer(r.table().Accept(r.id.Handle, Params{QPN: qp.Num(), PrivateData: s.data})), r.free())
	}
	return failed("Answer", r.id.Remote.String(), err)
}

func (r *Request) checkAnswer(qp *verbs.QP, data []byte) error {
	if r.settings.protocol != ProtocolUDP {
		return fmt.Errorf("%w: the request is for a connection; use Accept", ErrInvalid)
	}
	if err := r.checkQP(qp, verbs.UD); err != nil {
		return err
	}
	if key := qp.Endpoint().QKey; key != QKey {
		return fmt.Errorf("%w: %v has Q_Key %#x; create it with cm.QKey", ErrInvalid, qp, key)
	}
	return checkData(data, MaxLookupReplyData, "lookup's answer")
}
