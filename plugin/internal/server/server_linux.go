package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"runtime"
	"slices"
	"sync"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/plugin/bridge"
	"github.com/verbena/verbena/plugin/internal/crossing"
	"github.com/verbena/verbena/plugin/internal/protocol"
	"github.com/verbena/verbena/registry"
)

type server struct {
	protocol.UnimplementedDriverServer
	driver registry.Driver
	files  mailbox

	mu      sync.Mutex
	last    uint64
	devices map[uint64]*device
}

type device struct {
	crossing.Local
	opened *registry.Device
	stubs  []crossing.Stub

	// life ends the calls that wait, and calls lets Close wait for them all.
	life  context.Context
	end   context.CancelFunc
	calls sync.WaitGroup
}

func (s *server) Describe(context.Context, *protocol.DescribeRequest) (*protocol.DescribeReply, error) {
	return &protocol.DescribeReply{Driver: s.driver.Name, RingLayout: bridge.RingLayout, HasForAddress: s.driver.ForAddress != nil}, nil
}

func (s *server) Devices(ctx context.Context, _ *protocol.DevicesRequest) (*protocol.DevicesReply, error) {
	infos, err := s.driver.Devices(ctx)
	reply := &protocol.DevicesReply{Error: protocol.EncodeError(err)}
	for _, info := range infos {
		reply.Devices = append(reply.Devices, protocol.EncodeInfo(info))
	}
	return reply, nil
}

func (s *server) ForAddress(_ context.Context, r *protocol.ForAddressRequest) (*protocol.ForAddressReply, error) {
	reply := new(protocol.ForAddressReply)
	var local, remote netip.Addr
	if s.driver.ForAddress != nil && local.UnmarshalText([]byte(r.GetLocal())) == nil && remote.UnmarshalText([]byte(r.GetRemote())) == nil {
		reply.Spec, reply.Found = s.driver.ForAddress(local, remote)
	}
	return reply, nil
}

func (s *server) Open(ctx context.Context, r *protocol.OpenRequest) (*protocol.OpenReply, error) {
	opened, err := s.driver.Open(ctx, string(r.GetSpec()))
	if err != nil {
		return &protocol.OpenReply{Error: protocol.EncodeError(err)}, nil
	}
	d := &device{opened: opened}
	d.life, d.end = context.WithCancel(context.Background())
	reply := &protocol.OpenReply{Info: protocol.EncodeInfo(opened.Info())}
	if reply.Interfaces, err = d.attach(r.GetInterfaces()); err != nil {
		return &protocol.OpenReply{Error: protocol.EncodeError(errors.Join(err, d.close()))}, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last++
	s.devices[s.last], reply.Device = d, s.last
	// A stub may spin on a ring, and beside a spinner on the last P a goroutine
	// that the netpoller wakes waits 10 to 20 ms.
	if runtime.GOMAXPROCS(0) <= len(s.devices) {
		runtime.GOMAXPROCS(len(s.devices) + 1)
	}
	return reply, nil
}

// attach makes the stubs of the interfaces that both sides can carry.
func (d *device) attach(proxies []*protocol.Interface) (attached []*protocol.Interface, err error) {
	for _, offered := range d.opened.Interfaces() {
		b, found := crossing.Find(offered.GUID, offered.Version)
		i := slices.IndexFunc(proxies, func(p *protocol.Interface) bool {
			return bytes.Equal(p.GetGuid(), offered.GUID[:]) && iface.Version(p.GetVersion()).Major() == offered.Version.Major()
		})
		if !found || i < 0 {
			slog.Debug("an interface stays behind: it needs a bridge in both programs",
				"interface", offered.Name, "version", offered.Version, "stub", found, "proxy", i >= 0)
			continue
		}
		stub, err := b.Stub(&d.Local, d.opened)
		if err != nil {
			return nil, fmt.Errorf("the stub of %s: %w", b.Name, err)
		}
		d.stubs = append(d.stubs, stub)
		attached = append(attached, &protocol.Interface{Guid: b.GUID[:], Version: min(uint32(stub.Version), proxies[i].GetVersion()), Calls: stub.Calls})
	}
	return attached, nil
}

func (d *device) close() error {
	d.end()
	d.calls.Wait()
	d.Close()
	return d.opened.Close()
}

func (s *server) Close(_ context.Context, r *protocol.CloseRequest) (*protocol.CloseReply, error) {
	return &protocol.CloseReply{Error: protocol.EncodeError(s.close(r.GetDevice()))}, nil
}

func (s *server) close(number uint64) error {
	s.mu.Lock()
	d := s.devices[number]
	delete(s.devices, number)
	s.mu.Unlock()
	if d == nil {
		return iface.ErrClosed
	}
	return d.close()
}

// closeAll is for a host that has gone, and is told nothing more.
func (s *server) closeAll() {
	s.mu.Lock()
	numbers := slices.Collect(maps.Keys(s.devices))
	s.mu.Unlock()
	for _, number := range numbers {
		_ = s.close(number)
	}
}
