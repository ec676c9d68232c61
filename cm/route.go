package cm

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/verbs"
)

// Dial connects to address, which is "host:port". It is [Resolve] and
// [Route.Connect] in one.
func Dial(ctx context.Context, address string, options ...Option) (*Conn, error) {
	e, err := resolve(ctx, address, options)
	if err != nil {
		return nil, failed("Dial", address, err)
	}
	conn, err := e.connect(ctx, nil, nil)
	if err != nil {
		return nil, failed("Dial", address, errors.Join(err, e.abandon()))
	}
	return conn, nil
}

// Route is the way to a peer that has not been asked yet. It tells the device,
// so that buffers and a QP can be made first, and serves one Connect.
type Route struct{ *end }

// Resolve finds the device and the path to address, which is "host:port". Of a
// name's addresses it takes the first that a device leads to, IPv4 before IPv6.
func Resolve(ctx context.Context, address string, options ...Option) (*Route, error) {
	e, err := resolve(ctx, address, options)
	if err != nil {
		return nil, failed("Resolve", address, err)
	}
	return &Route{e}, nil
}

func resolve(ctx context.Context, address string, options []Option) (e *end, err error) {
	s, err := defaults().with(options)
	if err != nil {
		return nil, err
	}
	remotes, err := lookUp(ctx, address, netip.IPv4Unspecified())
	if err != nil {
		return nil, err
	}
	for _, remote := range remotes {
		if e, err = s.route(ctx, asDestination(remote)); !errors.Is(err, ErrNoRoute) {
			break
		}
	}
	return e, err
}

func (s settings) route(ctx context.Context, remote netip.AddrPort) (*end, error) {
	if remote.Port() == 0 {
		return nil, fmt.Errorf("%w: port 0 cannot be dialled", ErrInvalid)
	}
	config := driver.RouteConfig{Remote: remote, Protocol: s.protocol, Layout: s.layout, TrafficClass: s.trafficClass, Timeout: s.timeout}
	var err error
	if config.Local, err = s.localFor(ctx, remote.Addr()); err != nil {
		return nil, err
	}
	source := config.Local.Addr()
	if s.device == nil && (!source.IsValid() || source.IsUnspecified()) {
		if source, err = sourceFor(remote.Addr()); err != nil {
			return nil, err
		}
	}
	candidates, err := s.candidates(ctx, source, remote.Addr())
	if err != nil {
		return nil, err
	}
	d, id, err := s.choose(ctx, candidates, func(table *driver.Table) (driver.ID, error) { return table.Resolve(ctx, config) })
	if err != nil {
		return nil, err
	}
	return &end{id: id, manager: d, device: d.hold(), settings: s}, nil
}

// localFor returns the address of WithLocalAddr that has remote's IP version.
func (s settings) localFor(ctx context.Context, remote netip.Addr) (netip.AddrPort, error) {
	if s.local == "" {
		return netip.AddrPort{}, nil
	}
	wildcard := netip.IPv6Unspecified()
	if remote.Is4() {
		wildcard = netip.IPv4Unspecified()
	}
	locals, err := lookUp(ctx, s.local, wildcard)
	if err != nil {
		return netip.AddrPort{}, fmt.Errorf("the local address: %w", err)
	}
	for _, local := range locals {
		if local.Addr().Is4() == remote.Is4() {
			return local, nil
		}
	}
	return netip.AddrPort{}, fmt.Errorf("%w: the local address %s and %v are not of one IP version", ErrNoRoute, s.local, remote)
}

// Context returns the verbs of the route's device, from which its QP, regions and
// queues come. Unless it was given to WithDevice, it is shared: do not close it,
// and see [Device] for how long it lives.
func (r *Route) Context() *verbs.Context { return r.device.hca }

// LocalAddr returns this side's address.
func (r *Route) LocalAddr() netip.AddrPort { return r.id.Local }

// RemoteAddr returns the peer's address.
func (r *Route) RemoteAddr() netip.AddrPort { return r.id.Remote }

// CreateQP returns an RC QP for this route, in state INIT, where receives can be
// posted. It has a PD of its own and, unless config has a SendCQ, a CQ for each
// queue. These, and all that is created from that PD, close with the Route or
// the Conn that it becomes.
func (r *Route) CreateQP(config verbs.QPConfig) (*verbs.QP, error) {
	qp, err := r.createQP(config)
	return qp, failed("CreateQP for", r.id.Remote.String(), err)
}

// Connect asks the peer for a connection, and returns once qp is in state RTS.
// qp is an RC QP of r.Context() in state INIT or RESET. If it is nil, Connect
// takes the one from CreateQP, or makes a default one.
//
// After a wrong argument the Route can be used again. After any other error it
// is closed. A QP of the caller's own is unchanged if the peer refused or did
// not answer.
func (r *Route) Connect(ctx context.Context, qp *verbs.QP, options ...Option) (*Conn, error) {
	conn, err := r.connect(ctx, qp, options)
	return conn, failed("Connect to", r.id.Remote.String(), err)
}

// Close gives up a Route that was not used, and otherwise does nothing.
func (r *Route) Close() error { return failed("close the route to", r.id.Remote.String(), r.abandon()) }

func (e *end) connect(ctx context.Context, qp *verbs.QP, options []Option) (*Conn, error) {
	o, err := e.prepare(qp, options, MaxRequestData, "request")
	if err != nil {
		return nil, err
	}
	reply, err := e.ask(ctx, o.params)
	if err == nil {
		err = e.join(&o, reply)
	}
	if err == nil {
		if err = e.table().Establish(e.id.Handle); err != nil {
			flush(o.qp)
			err = lostPeer(err)
		}
	}
	if err != nil {
		return nil, errors.Join(err, e.free())
	}
	return newConn(e, o.qp, reply.Peer, nil), nil
}

// ask sends a request, and waits for its reply.
func (e *end) ask(ctx context.Context, params Params) (driver.Event, error) {
	if err := ctx.Err(); err != nil {
		return driver.Event{}, err
	}
	if err := e.table().Connect(e.id.Handle, params); err != nil {
		return driver.Event{}, err
	}
	return e.await(ctx, driver.EventReply)
}

// lostPeer explains a driver's refusal of arguments that were checked: the peer
// has changed the state of the ID.
func lostPeer(err error) error {
	if errors.Is(err, ErrInvalid) {
		return fmt.Errorf("%w before it was answered (%s)", ErrDisconnected, err.Error())
	}
	return err
}
