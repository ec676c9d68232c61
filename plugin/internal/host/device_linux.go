package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/google/uuid"
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/plugin/internal/crossing"
	"github.com/verbena/verbena/plugin/internal/protocol"
	"github.com/verbena/verbena/registry"
)

// device is a device that is open in a plugin.
type device struct {
	crossing.Remote
	process   *process
	number    uint64
	end       context.CancelCauseFunc
	set       *iface.Set
	unbridged []unbridged
}

func (p *process) open(spec string) (*registry.Device, error) {
	if len(spec) > protocol.MaxBody {
		return nil, fmt.Errorf("%w: it has %d bytes, and a plugin takes %d", registry.ErrBadName, len(spec), protocol.MaxBody)
	}
	request := &protocol.OpenRequest{Spec: []byte(spec)}
	for _, b := range crossing.Bridges() {
		request.Interfaces = append(request.Interfaces, &protocol.Interface{Guid: b.GUID[:], Version: uint32(b.Version)})
	}
	reply, err := invoke(p, "Open", p.rpc.Open, request)
	if err := cmp.Or(err, reply.GetError().Decode()); err != nil {
		return nil, err
	}
	d := &device{process: p, number: reply.GetDevice()}
	d.Life, d.end = context.WithCancelCause(p.life)
	d.Codec = p.minor().Codec()
	d.Call = d.call
	d.Wait = d.wait
	d.Remove = d.end
	d.Break = d.broke
	offers, err := d.proxies(reply.GetInterfaces())
	if err != nil {
		d.close()
		return nil, err
	}
	d.set = iface.NewSet(sync.OnceFunc(d.close), offers...)
	d.listUnbridged(reply.GetUnbridged())
	return registry.NewDevice(reply.GetInfo().Decode(), d, d.set), nil
}

func (d *device) proxies(interfaces []*protocol.Interface) (offers []iface.Offer, err error) {
	var seen []crossing.Bridge
	for i, in := range interfaces {
		guid, _ := uuid.FromBytes(in.GetGuid()) // a bad one is found nowhere
		version := iface.Version(in.GetVersion())
		b, found := crossing.Find(guid, version)
		if !found || version > b.Version || slices.ContainsFunc(seen, func(b crossing.Bridge) bool { return b.Carries(guid, version) }) {
			return nil, d.broke(fmt.Errorf("it offers interface %v %v unasked", guid, version))
		}
		offer, err := b.Proxy(&d.Remote, i, version, in.GetCalls())
		if err != nil {
			return nil, fmt.Errorf("the proxy of %s: %w", b.Name, err)
		}
		seen, offers = append(seen, b), append(offers, offer)
	}
	return offers, nil
}

func (d *device) close() {
	p := d.process
	reply, _ := invoke(p, "Close", p.rpc.Close, &protocol.CloseRequest{Device: d.number}) // a plugin that has failed holds nothing
	if err := reply.GetError().Decode(); err != nil {
		p.config.Logger.Warn("a plugin could not close its device", "plugin", p.config.Path, "error", err)
	}
	d.end(iface.ErrRemoved)
	d.Close()
}

func (d *device) broke(reason error) error {
	d.end(d.process.fail(fmt.Errorf("it was killed for breaking the protocol: %w", reason)))
	return context.Cause(d.Life)
}

func (d *device) request(r crossing.Request) (*protocol.CallRequest, error) {
	if len(r.Body) > protocol.MaxBody {
		return nil, fmt.Errorf("the argument of %s has %d bytes, and the limit is %d; send it in parts", r.Method, len(r.Body), protocol.MaxBody)
	}
	request := &protocol.CallRequest{Device: d.number, Interface: uint32(r.Interface), Method: r.Method, Body: r.Body}
	if p := d.process; len(r.Files) > 0 {
		defer p.deadline(r.Method)()
		request.Files = p.lastFiles.Add(1)
		switch err := protocol.SendFiles(p.socket, request.Files, r.Files); {
		case err == nil:
		case len(r.Files) > protocol.MaxFiles, errors.Is(err, unix.EBADF), errors.Is(err, unix.ETOOMANYREFS), errors.Is(err, unix.ENOBUFS):
			return nil, fmt.Errorf("passing a descriptor to the plugin: %w", err)
		default:
			return nil, p.lost(err)
		}
	}
	return request, nil
}

func (d *device) result(reply *protocol.CallReply) ([]byte, error) {
	err := reply.GetError().Decode()
	if errors.Is(err, iface.ErrRemoved) {
		d.end(err)
	}
	return reply.GetBody(), err
}

func (d *device) call(r crossing.Request) ([]byte, error) {
	request, err := d.request(r)
	if err != nil {
		return nil, err
	}
	reply, err := invoke(d.process, r.Method, d.process.rpc.Call, request)
	if err != nil {
		return nil, err
	}
	return d.result(reply)
}

func (d *device) wait(ctx context.Context, r crossing.Request) ([]byte, error) {
	request, err := d.request(r)
	if err != nil {
		return nil, err
	}
	p := d.process
	life, finish := context.WithCancel(p.life)
	defer finish()
	// Only once the caller has given up does the plugin owe an answer.
	defer context.AfterFunc(ctx, func() {
		defer p.deadline("the cancellation of " + r.Method)()
		<-life.Done()
	})()
	stream, err := p.rpc.Wait(life)
	if err != nil {
		return nil, p.lost(err)
	}
	_ = stream.Send(request) // Recv tells of a failure
	defer context.AfterFunc(ctx, func() { _ = stream.CloseSend() })()
	reply, err := stream.Recv()
	if err != nil {
		return nil, p.lost(err)
	}
	body, err := d.result(reply)
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = ctx.Err()
	}
	return body, err
}
