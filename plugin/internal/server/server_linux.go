package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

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
	// Describe, which is the host's first call, runs connected and sets agreed.
	connected func()
	agreed    atomic.Uint32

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

// minor returns the version of the protocol that was agreed on.
func (s *server) minor() protocol.Minor { return protocol.Minor(s.agreed.Load()) }

func (s *server) Describe(_ context.Context, r *protocol.DescribeRequest) (*protocol.DescribeReply, error) {
	s.connected()
	s.agreed.Store(min(r.GetMinorVersion(), uint32(protocol.Latest)))
	return &protocol.DescribeReply{
		Driver: s.driver.Name, HasForAddress: s.driver.ForAddress != nil,
		MinorVersion: uint32(s.minor()), RingLayout: min(max(r.GetRingLayout(), 1), bridge.RingLayout),
	}, nil
}

func (s *server) Devices(ctx context.Context, _ *protocol.DevicesRequest) (*protocol.DevicesReply, error) {
	infos, err := s.driver.Devices(ctx)
	reply := &protocol.DevicesReply{Error: s.minor().EncodeError(err)}
	for _, info := range infos {
		reply.Devices = append(reply.Devices, s.minor().EncodeInfo(info))
	}
	return reply, nil
}

func (s *server) ForAddress(_ context.Context, r *protocol.ForAddressRequest) (*protocol.ForAddressReply, error) {
	var local, remote netip.Addr
	if s.driver.ForAddress == nil || local.UnmarshalText(r.GetLocal()) != nil || remote.UnmarshalText(r.GetRemote()) != nil {
		return new(protocol.ForAddressReply), nil
	}
	spec, found := s.driver.ForAddress(local, remote)
	return &protocol.ForAddressReply{Spec: s.minor().Text(spec), Found: found && s.minor().Carries(spec)}, nil
}

func (s *server) Open(ctx context.Context, r *protocol.OpenRequest) (*protocol.OpenReply, error) {
	opened, err := s.driver.Open(ctx, string(r.GetSpec()))
	if err != nil {
		return &protocol.OpenReply{Error: s.minor().EncodeError(err)}, nil
	}
	d := &device{opened: opened}
	d.Codec = s.minor().Codec()
	d.Base = rand.Uint64N(1 << 62) // random, since the other device may be another plugin's
	d.life, d.end = context.WithCancel(context.Background())
	reply := &protocol.OpenReply{Info: s.minor().EncodeInfo(opened.Info())}
	if err := d.attach(r.GetInterfaces(), reply); err != nil {
		return &protocol.OpenReply{Error: s.minor().EncodeError(errors.Join(err, d.close()))}, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last++
	s.devices[s.last] = d
	reply.Device = s.last
	// A stub may spin on a ring, and beside a spinner on the last P a goroutine
	// that the netpoller wakes waits 10 to 20 ms.
	if runtime.GOMAXPROCS(0) <= len(s.devices) {
		runtime.GOMAXPROCS(len(s.devices) + 1)
	}
	return reply, nil
}

// attach makes the stubs of the interfaces that both sides can carry, and lists
// the others.
func (d *device) attach(proxies []*protocol.Interface, reply *protocol.OpenReply) error {
	for _, offered := range d.opened.Interfaces() {
		b, found := crossing.Find(offered.GUID, offered.Version)
		i := slices.IndexFunc(proxies, func(p *protocol.Interface) bool {
			return bytes.Equal(p.GetGuid(), offered.GUID[:]) && iface.Version(p.GetVersion()).Major() == offered.Version.Major()
		})
		if !found || i < 0 {
			reply.Unbridged = append(reply.Unbridged, &protocol.Unbridged{
				Guid: offered.GUID[:], Version: uint32(offered.Version), Name: []byte(offered.Name), Bridge: b.Package,
			})
			continue
		}
		stub, err := b.Stub(&d.Local, d.opened, iface.Version(proxies[i].GetVersion()))
		if err != nil {
			return fmt.Errorf("the stub of %s: %w", b.Name, err)
		}
		d.stubs = append(d.stubs, stub)
		reply.Interfaces = append(reply.Interfaces, &protocol.Interface{Guid: b.GUID[:], Version: uint32(stub.Version), Calls: stub.Calls})
	}
	return nil
}

func (d *device) close() error {
	d.end()
	d.calls.Wait()
	d.Close()
	return d.opened.Close()
}

func (s *server) Close(_ context.Context, r *protocol.CloseRequest) (*protocol.CloseReply, error) {
	return &protocol.CloseReply{Error: s.minor().EncodeError(s.close(r.GetDevice()))}, nil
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
