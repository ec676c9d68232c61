package conformance

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/verbena/verbena/conformance/internal/agent"
	"github.com/verbena/verbena/conformance/internal/link"
	"github.com/verbena/verbena/conformance/internal/suite"
	"github.com/verbena/verbena/registry"
)

// Limits of [Serve].
const (
	maxRuns    = 4
	helloLimit = 10 * time.Second
	idleLimit  = 10 * time.Minute
)

// ServeOptions change [Serve].
type ServeOptions struct {
	_ struct{}
	// Others are the further devices that a run may ask for with
	// [Options.PeerDevice], by their full or their short name. A run cannot ask
	// for any other, or pass options to a driver.
	Others []registry.Info
	// Registry opens the Others. The default is [registry.Default].
	Registry *registry.Registry
	// TimeoutScale multiplies the time limits, if it is above 1.
	TimeoutScale float64
	// Logger is told of runs as they come and go. It may be nil.
	Logger *slog.Logger
}

// Listen returns a TCP listener at ADDRESS or ADDRESS:PORT. The default port is
// 18530, as for [Options.Peer].
func Listen(ctx context.Context, address string) (net.Listener, error) {
	return new(net.ListenConfig).Listen(ctx, "tcp", link.WithPort(address))
}

// Serve lends the harness's device to the runs of other hosts as their peer, until
// the context ends. It closes ln.
//
// Whoever can connect can make the device send to any address, so listen only on
// a network that you trust. Serve takes four runs at a time, and hangs up on one
// that is silent for ten minutes, or for ten seconds at its start.
func Serve(ctx context.Context, ln net.Listener, h Harness, o ServeOptions) error {
	defer ln.Close()
	if err := errors.Join(checkScale(o.TimeoutScale), h.check()); err != nil {
		return fmt.Errorf("conformance: %w: %w", ErrOptions, err)
	}
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	if o.Registry == nil {
		o.Registry = registry.Default
	}
	device, err := h.Open(ctx)
	if err != nil {
		return fmt.Errorf("conformance: %w", err)
	}
	l := &lender{options: o, address: h.Address.internal(), first: device, others: map[string]*registry.Device{}}
	defer l.close()
	facts, err := suite.Probe(device, l.address)
	if err != nil {
		return fmt.Errorf("conformance: querying %v: %w", device, err)
	}
	d := describeDevice(device.Info(), facts)
	o.Logger.Info("listening", "address", ln.Addr().String(), "device", d.FullName(), "gid", d.GID)

	scale := suite.Env{TimeoutScale: max(1, o.TimeoutScale)}
	server := link.Server{Accept: l.accept, Done: l.done, MaxClients: maxRuns, HelloLimit: scale.Scale(helloLimit), IdleLimit: scale.Scale(idleLimit)}
	if err := server.Serve(ctx, ln); err != nil {
		return fmt.Errorf("conformance: %w", err)
	}
	return nil
}

// lender holds the devices of a listener. They stay open from run to run.
type lender struct {
	options ServeOptions
	address suite.Address
	first   *registry.Device

	mu     sync.Mutex
	others map[string]*registry.Device
}

func (l *lender) accept(ctx context.Context, from net.Addr, request []byte) ([]byte, link.Handler, error) {
	var h hello
	if err := json.Unmarshal(request, &h); err != nil {
		return nil, nil, fmt.Errorf("bad first request: %w", err)
	}
	device, err := l.device(ctx, h.Device)
	if err != nil {
		return nil, nil, err
	}
	facts, err := suite.Probe(device, l.address)
	if err != nil {
		return nil, nil, fmt.Errorf("querying %v: %w", device, err)
	}
	reply, err := json.Marshal(describeDevice(device.Info(), facts))
	if err != nil {
		return nil, nil, err
	}
	a, err := agent.New(device, l.address)
	if err != nil {
		return nil, nil, err
	}
	l.options.Logger.Info("run started", "from", from.String(), "device", device.String())
	return reply, a, nil
}

func (l *lender) done(from net.Addr, err error) {
	if err != nil {
		l.options.Logger.Warn("connection dropped", "from", from.String(), "err", clip(err.Error()))
	} else {
		l.options.Logger.Info("connection closed", "from", from.String())
	}
}

func (l *lender) device(ctx context.Context, name string) (*registry.Device, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	first := l.first.Info()
	var offered []string
	for _, info := range append([]registry.Info{first}, l.options.Others...) {
		switch full := info.FullName(); {
		case name != "" && name != full && name != info.Name && name != info.Driver+":":
			offered = append(offered, full)
		case full == first.FullName():
			return l.first, nil
		case l.others[full] != nil:
			return l.others[full], nil
		default:
			device, err := l.options.Registry.Open(ctx, full)
			if err == nil {
				l.others[full] = device
			}
			return device, err
		}
	}
	return nil, fmt.Errorf("this listener does not lend device %.100q, only %q", name, offered)
}

// close has nobody to tell of an error.
func (l *lender) close() {
	for _, device := range l.others {
		_ = device.Close()
	}
	_ = l.first.Close()
}
