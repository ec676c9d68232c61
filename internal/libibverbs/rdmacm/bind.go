//go:build linux

package rdmacm

import (
	"context"
	"errors"
	"net/netip"
	"syscall"
	"time"

	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/xrc"
)

const (
	maxBacklog = 1024
	// minResolveTime spares a program with a tiny timeout, which the kernel applies only
	// to a wait for the network.
	minResolveTime = time.Second
)

func (i *id) listenConfig(local netip.AddrPort) driver.ListenConfig {
	return driver.ListenConfig{
		Local: local, Protocol: i.protocol, Type: i.qpType,
		IPv6Only: i.options.ipv6Only, ReusePort: i.options.reusePort, AnyHostAddr: true,
	}
}

func (s *Service) bindIP(r request, cmd *bindCmd) error {
	local, err := cmd.Addr.addrPort()
	if err != nil {
		return err
	}
	i, err := s.find(r, cmd.ID)
	if err != nil {
		return err
	}
	if i.state != idle {
		return syscall.EINVAL
	}
	return s.bind(i, local)
}

func (s *Service) bind(i *id, local netip.AddrPort) error {
	if s.isChangingHands(i, local) {
		return syscall.EADDRINUSE
	}
	config := i.listenConfig(local)
	if i.qpType == xrc.TypeSend {
		config.Type = xrc.TypeRecv // the port is the same, and only this type can listen
	}
	held, err := s.device.Table.Bind(config)
	if err != nil {
		return withErrno(err)
	}
	s.adopt(i, held, 0)
	i.state, i.keepsPort = bound, true
	return nil
}

// isChangingHands reports whether another ID has the port, and is between two handles.
func (s *Service) isChangingHands(i *id, local netip.AddrPort) bool {
	if local.Port() == 0 {
		return false
	}
	for other := range s.ids.all {
		resolving := other.handle == nil && other.state >= resolvingAddr && other.state <= connecting
		if resolving && other.protocol == i.protocol && other.local == local && (!i.options.reusePort || !other.options.reusePort) {
			return true
		}
	}
	return false
}

// rebind takes an ID back to its port, after a failure to go on from there.
func (s *Service) rebind(i *id) {
	i.state, i.port = idle, 0
	if !i.keepsPort || s.bind(i, i.local) != nil {
		i.local, i.keepsPort = netip.AddrPort{}, false
	}
}

func (s *Service) listen(r request, cmd *shortCmd) error {
	i, err := s.find(r, cmd.ID)
	if err != nil {
		return err
	}
	local := i.local
	switch i.state {
	case idle:
		local = netip.AddrPortFrom(netip.IPv4Unspecified(), 0)
	case bound:
	default:
		return syscall.EINVAL
	}
	config := i.listenConfig(local)
	config.Backlog = maxBacklog
	if cmd.Arg > 0 && cmd.Arg < maxBacklog {
		config.Backlog = int(cmd.Arg)
	}
	s.dropHandle(i)
	listener, err := s.device.Table.Listen(config)
	if err != nil {
		s.rebind(i)
		return withErrno(err)
	}
	s.adopt(i, listener, config.Backlog)
	i.state = listening
	return nil
}

func (s *Service) resolveIP(r request, cmd *resolveCmd) error {
	remote, err := cmd.Destination.addrPort()
	if err != nil {
		return err
	}
	i, err := s.find(r, cmd.ID)
	if err != nil {
		return err
	}
	// A source that is wrong fails the command, and a destination gives an event.
	if i.state == idle && cmd.Source.family() != syscall.AF_UNSPEC {
		local, err := cmd.Source.addrPort()
		if err == nil {
			err = s.bind(i, local)
		}
		if err != nil {
			return err
		}
		if local.Port() == 0 {
			i.local, i.keepsPort = local, false
		}
	}
	if i.state != idle && (i.state != bound || i.local.Addr().Is4() != remote.Addr().Is4()) {
		return syscall.EINVAL
	}
	i.state, i.remote = resolvingAddr, thisHostIfWildcard(remote)
	s.resolve(i, cmd.TimeoutMS)
	return nil
}

func (s *Service) resolveRoute(r request, cmd *shortCmd) error {
	i, err := s.find(r, cmd.ID)
	switch {
	case err != nil:
		return err
	case i.state != addrResolved:
		return syscall.EINVAL
	case i.options.stale || i.handle == nil:
		i.state = resolvingRoute
		s.resolve(i, cmd.Arg)
	default:
		i.state = routeResolved
		i.post(eventResp{Event: eventRouteResolved})
	}
	return nil
}

// resolve gives the ID a new handle in the background, with the options that it has now.
func (s *Service) resolve(i *id, timeoutMS uint32) {
	config := driver.RouteConfig{
		Local: i.local, Remote: i.remote, Protocol: i.protocol, Type: i.qpType,
		TrafficClass: i.options.trafficClass, Timeout: i.options.timeout, ReusePort: i.options.reusePort, AnyHostAddr: true,
	}
	i.options.stale = false
	s.dropHandle(i)
	ctx, cancel := context.WithTimeout(s.stopping, max(time.Duration(timeoutMS)*time.Millisecond, minResolveTime))
	i.cancel = cancel
	anyPort := !i.keepsPort
	s.busy.Go(func() {
		defer cancel()
		route, err := s.device.Table.Resolve(ctx, config)
		if anyPort && errors.Is(err, driver.ErrAddrInUse) { // it was taken since the first time
			config.Local = netip.AddrPortFrom(config.Local.Addr(), 0)
			route, err = s.device.Table.Resolve(ctx, config)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.onResolved(i, route, err)
	})
}

func (s *Service) onResolved(i *id, route driver.ID, err error) {
	switch {
	case i.state == detached:
		if err == nil {
			_ = s.device.Table.Close(route.Handle) // nobody is there to tell
		}
	case i.state == connecting:
		s.redial(i, route, err)
	case err != nil && i.state == resolvingAddr:
		s.rebind(i)
		i.post(s.failure(eventAddrError, err))
	case err != nil:
		i.state = addrResolved
		i.post(s.failure(eventRouteError, err))
	case i.state == resolvingAddr:
		s.adopt(i, route, 0)
		i.state = addrResolved
		i.post(eventResp{Event: eventAddrResolved})
	default:
		s.adopt(i, route, 0)
		i.state = routeResolved
		i.post(eventResp{Event: eventRouteResolved})
	}
}

// failure returns an event that reports an error of the table.
func (s *Service) failure(kind uint32, err error) eventResp {
	if s.device.Explain != nil {
		s.device.Explain(err)
	}
	errno := errnoOf(err)
	if errors.Is(err, driver.ErrNoRoute) {
		errno = syscall.ENETUNREACH
	}
	return eventResp{Event: kind, Status: -int32(errno)}
}
