package mad

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/verbena/verbena/mad/driver"
)

// recvBatch is how many packets one call of the driver may bring.
const recvBatch = 32

// Agent sends and receives the datagrams of one class on one port.
type Agent struct {
	port    *Port
	options *Options
	binding driver.BindConfig
	class   Class
	bound   driver.Handle
	window  chan struct{} // holds a token for each transaction under way

	// life ends, with the reason as its cause, when the agent is closed or the
	// driver fails.
	life     context.Context
	end      context.CancelCauseFunc
	receiver sync.WaitGroup
	closed   atomic.Bool
	close    func() error
	// sending is held for reading during the driver's Send, so that Close can
	// wait those calls out.
	sending sync.RWMutex

	mu       sync.Mutex
	handlers map[AttrID]Handler
	lastTID  uint32
	pending  map[uint32]*transaction // under the ID of each of its attempts
	outgoing map[transferKey]*rmppSender
	incoming map[transferKey]*longRequest
	settled  settledMessages
}

func newAgent(p *Port, binding driver.BindConfig, handle driver.Handle) *Agent {
	a := &Agent{
		port: p, options: &p.options, binding: binding, class: Class(binding.Class), bound: handle,
		window:   make(chan struct{}, p.options.Window),
		handlers: map[AttrID]Handler{}, pending: map[uint32]*transaction{},
		outgoing: map[transferKey]*rmppSender{}, incoming: map[transferKey]*longRequest{},
		// An answer to an earlier process must not look like one to this.
		lastTID: rand.Uint32(), //nolint:gosec // not a secret
	}
	a.life, a.end = context.WithCancelCause(context.Background())
	a.close = sync.OnceValue(a.shutdown)
	a.receiver.Go(a.receive)
	return a
}

// Close fails the calls that wait with ErrClosed, and frees the methods that
// the agent served. Datagrams that wait for a handler are dropped; a handler
// that runs is not waited for. Close is idempotent.
func (a *Agent) Close() error { return a.close() }

func (a *Agent) shutdown() error {
	a.closed.Store(true)
	a.end(ErrClosed)
	a.receiver.Wait()
	a.sending.Lock()
	err := a.port.ref.Table.Unbind(a.bound)
	a.sending.Unlock()
	a.port.forget(a)
	if err != nil {
		return fmt.Errorf("mad: close the agent of %v: %w", a.class, err)
	}
	return nil
}

// receive takes packets from the driver for as long as the agent lives.
func (a *Agent) receive() {
	packets := make([]driver.Packet, recvBatch)
	for a.life.Err() == nil {
		n, err := a.port.ref.Table.Recv(a.life, a.bound, packets)
		if err == nil && (n < 1 || n > len(packets)) {
			err = fmt.Errorf("the driver received %d packets into room for %d", n, len(packets))
		}
		if err != nil {
			a.end(err)
			break
		}
		for i := range packets[:n] {
			a.accept(&packets[i])
		}
	}
	a.failAll(context.Cause(a.life))
}

func (a *Agent) accept(p *driver.Packet) {
	if p.Lost {
		a.lost(uint32(p.TID()))
		return
	}
	m, err := received(p)
	if err != nil {
		a.options.Logger.Warn("datagram dropped", "error", err, "peer", Target{Address: p.Addr}.String())
		return
	}
	a.log(slog.LevelDebug, "received", m)
	rmpp := rmppHeaderOf(p)
	switch {
	case m.Class.bound() != a.class:
		a.log(slog.LevelWarn, "datagram dropped: it is of another class", m)
	case m.Method.IsResponse():
		a.answered(m, rmpp)
	case !rmpp.active():
		a.dispatch(m, true)
	case rmpp.kind == rmppData && rmpp.fault() == 0:
		a.segmentedRequest(m, rmpp)
	default:
		a.steerTransfer(m, rmpp)
	}
}

// complete returns a copy of m with what the agent supplies.
func (a *Agent) complete(m *MAD) (MAD, error) {
	out := *m
	switch {
	case m.Class != 0 && m.Class.bound() != a.class:
		return out, fmt.Errorf("%w: the datagram is of class %v", ErrInvalid, m.Class)
	case m.Method == 0:
		return out, fmt.Errorf("%w: Method is not set", ErrInvalid)
	}
	out.Class, out.Err = a.class, nil
	if m.Peer.Directed && a.class == ClassSubnet {
		out.Class = ClassSubnetDirected
	}
	out.Version = cmp.Or(m.Version, a.binding.Version)
	out.OUI = cmp.Or(m.OUI, a.binding.OUI)
	if !m.Method.IsResponse() {
		out.Key = cmp.Or(m.Key, a.options.key(a.class))
	}
	return out, nil
}

// post sends a complete datagram that needs no answer.
func (a *Agent) post(m *MAD) error {
	packets := make([]driver.Packet, 1)
	if err := m.packet(&packets[0]); err != nil {
		return err
	}
	if m.Class == ClassBaseboard && !packets[0].IsResponse() {
		packets[0].Timeout = a.options.Timeout // or the kernel would drop the Send that answers it
	}
	a.log(slog.LevelDebug, "sending", m)
	_, err := a.transmit(packets)
	return err
}

// transmit gives packets to the driver. An error is about packets[n].
func (a *Agent) transmit(packets []driver.Packet) (n int, err error) {
	a.sending.RLock()
	defer a.sending.RUnlock()
	if a.life.Err() != nil {
		return 0, context.Cause(a.life)
	}
	n, err = a.port.ref.Table.Send(a.bound, packets)
	switch {
	case err == nil && n == len(packets):
		return n, nil
	case err == nil || n < 0 || n >= len(packets):
		return 0, errors.Join(fmt.Errorf("the driver claims to have sent %d of %d packets", n, len(packets)), err)
	}
	return n, err
}

// wrap names the datagram that an error, if there is one, is about.
func (a *Agent) wrap(m *MAD, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("mad: %v %v of attribute %v, %v: %w", a.class, m.Method, m.Attr, m.Peer, err)
}

func (a *Agent) log(level slog.Level, message string, m *MAD, args ...any) {
	if logger := a.options.Logger; logger.Enabled(a.life, level) {
		logger.Log(a.life, level, message, append([]any{"mad", m.String(), "tid", fmt.Sprintf("%#x", m.TID)}, args...)...)
	}
}
