package host

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/plugin/internal/protocol"
	"github.com/verbena/verbena/registry"
)

var errUnloaded = errors.New("it was unloaded")

// Binary is a plugin, whose process is started again when it is needed and has
// ended. It is safe for concurrent use.
type Binary struct {
	config Config
	about  *protocol.DescribeReply

	life   context.Context
	unload context.CancelFunc
	mu     sync.Mutex // held while the process changes
	latest atomic.Pointer[process]
}

// Start starts a plugin.
func Start(ctx context.Context, config Config) (*Binary, error) {
	p, err := start(ctx, config)
	if err != nil {
		return nil, err
	}
	b := &Binary{config: config, about: p.about}
	b.life, b.unload = context.WithCancel(context.Background())
	b.latest.Store(p)
	return b, nil
}

// Path returns the path of the binary.
func (b *Binary) Path() string { return b.config.Path }

// PID returns the ID of the process, or 0 if there is none now.
func (b *Binary) PID() int {
	if p := b.latest.Load(); p.life.Err() == nil {
		return p.runner.pid()
	}
	return 0
}

// Close ends the process for good.
func (b *Binary) Close() {
	b.unload()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.latest.Load().stop()
}

// Driver returns the plugin's driver.
func (b *Binary) Driver() registry.Driver {
	return registry.Driver{Name: b.about.GetDriver(), Devices: b.devices, Open: b.open, ForAddress: b.forAddress}
}

// running returns a live process, and whether it had to be started.
func (b *Binary) running() (p *process, fresh bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch p = b.latest.Load(); {
	case b.life.Err() != nil:
		return nil, false, fmt.Errorf("plugin %s: %w", b.Path(), iface.ErrClosed)
	case p.life.Err() == nil:
		return p, false, nil
	}
	p.awaitFreed() // and so are its ports
	b.config.Logger.Warn("starting a plugin again", "plugin", b.Path(), "cause", context.Cause(p.life))
	if p, err = start(b.life, b.config); err != nil {
		return nil, false, fmt.Errorf("plugin %s: %w", b.Path(), err)
	}
	b.latest.Store(p)
	return p, true, nil
}

// use runs f with a live process. One that was thought alive may have just died,
// so f then gets a second try. If ctx ends first, f goes on, and its result is
// given to discard.
func use[T any](ctx context.Context, b *Binary, f func(*process) (T, error), discard func(T)) (result T, err error) {
	type outcome struct {
		result T
		err    error
	}
	done := make(chan outcome)
	go func() {
		var o outcome
		for range 2 {
			p, fresh, err := b.running()
			if o.err = err; err != nil {
				break
			}
			if o.result, o.err = f(p); o.err == nil || fresh || p.life.Err() == nil || errors.Is(o.err, context.DeadlineExceeded) {
				break
			}
		}
		select {
		case done <- o:
		case <-ctx.Done():
			if o.err == nil && discard != nil {
				discard(o.result)
			}
		}
	}()
	select {
	case o := <-done:
		return o.result, o.err
	case <-ctx.Done():
		return result, ctx.Err()
	}
}

func (b *Binary) devices(ctx context.Context) ([]registry.Info, error) {
	return use(ctx, b, func(p *process) (infos []registry.Info, err error) {
		reply, err := invoke(p, "Devices", p.rpc.Devices, new(protocol.DevicesRequest))
		if err != nil {
			return nil, err
		}
		for _, info := range reply.GetDevices() {
			infos = append(infos, info.Decode())
		}
		return infos, reply.GetError().Decode()
	}, nil)
}

func (b *Binary) open(ctx context.Context, spec string) (*registry.Device, error) {
	return use(ctx, b, func(p *process) (*registry.Device, error) { return p.open(spec) }, func(d *registry.Device) {
		_ = d.Close() // nobody is left to tell
	})
}

func (b *Binary) forAddress(local, remote netip.Addr) (string, bool) {
	if !b.about.GetHasForAddress() {
		return "", false
	}
	request := &protocol.ForAddressRequest{Local: local.AppendTo(nil), Remote: remote.AppendTo(nil)}
	// A plugin that fails has no device for the address.
	reply, _ := use(b.life, b, func(p *process) (*protocol.ForAddressReply, error) {
		if !p.minor().Carries(local.Zone()) || !p.minor().Carries(remote.Zone()) {
			return nil, errors.ErrUnsupported
		}
		return invoke(p, "ForAddress", p.rpc.ForAddress, request)
	}, nil)
	return string(reply.GetSpec()), reply.GetFound()
}
