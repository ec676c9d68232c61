//go:build linux

package rdmacm

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"syscall"
	"time"

	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/xrc"
)

type state uint8

const (
	idle state = iota
	bound
	listening
	resolvingAddr
	addrResolved
	resolvingRoute
	routeResolved
	connecting // its request has no reply yet
	replied    // it has a reply to confirm
	requested  // it is a request without an answer
	accepted
	established
	disconnecting
	disconnected // by the peer, which the program has yet to answer
	ended
	detached // from the device, for good
)

// id is an rdma_cm_id. The service's lock guards it.
type id struct {
	number uint32
	// uid is the program's name for it. A request has none, and no events, until it is accepted.
	uid      uint64
	channel  *channel // nil for a request that the program has not seen
	reported uint32   // events that the program has taken
	protocol driver.Protocol
	qpType   verbs.QPType
	state    state
	options  options

	handle *handle // or nil
	// cancel ends the search for its address or route, if there is one.
	cancel        context.CancelFunc
	local, remote netip.AddrPort
	keepsPort     bool  // the program has asked for the local port
	port          uint8 // of the device; 0 while the ID is on none
	pkeyIndex     uint16
	groups        []*membership

	// attr is what the QP needs, once the peer has spoken.
	attr verbs.QPAttr
	// unconfirmed is set while the program has said that the ID is established, and the device has not.
	unconfirmed     bool
	wantsDisconnect bool // as soon as the device takes that
	// offer is that of its request, and redials how often that was sent again.
	offer   driver.Params
	redials int
	timer   *time.Timer // for the next redial, or the end of time-wait
}

type options struct {
	trafficClass, timeout *uint8
	// stale is set if one of those two has changed since the handle was resolved.
	stale               bool
	reusePort, ipv6Only bool
}

func (i *id) isDatagram() bool { return i.qpType == verbs.UD }

// find returns an ID of the command's channel that is not detached.
func (s *Service) find(r request, number uint32) (*id, error) {
	i, err := s.findAny(r.channel, number)
	if err == nil && i.state == detached {
		return nil, syscall.ENXIO
	}
	return i, err
}

func (s *Service) findAny(c *channel, number uint32) (*id, error) {
	i := s.ids.get(number)
	switch {
	case i == nil:
		return nil, syscall.ENOENT
	case i.channel != c:
		return nil, syscall.EINVAL
	}
	return i, nil
}

func (s *Service) createID(r request, cmd *createCmd) error {
	if !r.hasRoomForNumber() {
		return syscall.ENOSPC
	}
	if s.stopping.Err() != nil {
		return syscall.ENXIO
	}
	i := &id{uid: cmd.UID, channel: r.channel}
	switch cmd.Space {
	case spaceTCP:
		i.protocol, i.qpType = driver.ProtocolTCP, verbs.RC
	case spaceUDP:
		i.protocol, i.qpType = driver.ProtocolUDP, verbs.UD
	case spaceIB:
		i.protocol, i.qpType = driver.ProtocolIB, cmp.Or(verbs.QPType(cmd.QPType), verbs.RC)
	case spaceIPoIB:
		return fmt.Errorf("rdma_cm: %w (the port space of IPoIB; use RDMA_PS_UDP)", syscall.EOPNOTSUPP)
	default:
		return syscall.EINVAL
	}
	i.number = s.ids.add(i)
	err := s.respondWithNumber(cmd.Response, i.number)
	if err != nil {
		s.ids.remove(i.number)
	}
	return err
}

// destroyID tells how many events the program must acknowledge before it frees the ID.
func (s *Service) destroyID(r request, cmd *idCmd) error {
	if !r.hasRoomForNumber() {
		return syscall.ENOSPC
	}
	i, err := s.findAny(r.channel, cmd.ID)
	if err != nil {
		return err
	}
	s.destroy(i)
	return s.respondWithNumber(cmd.Response, i.reported)
}

func (s *Service) destroy(i *id) {
	s.detach(i)
	s.ids.remove(i.number)
	for _, m := range i.groups {
		s.groups.remove(m.number)
	}
	if i.channel == nil {
		return
	}
	for _, e := range i.takeEvents() {
		if e.request != nil {
			s.destroy(e.request)
		}
	}
}

// detach ends all that the ID has on the device.
func (s *Service) detach(i *id) {
	if i.cancel != nil {
		i.cancel()
	}
	if i.timer != nil {
		i.timer.Stop()
	}
	for _, m := range i.groups {
		s.release(m)
	}
	// A port that the program has chosen must be free at once.
	if (i.state == established || i.state == disconnecting) && !i.unconfirmed && !i.keepsPort {
		s.linger(i.handle)
		i.handle = nil
	}
	s.dropHandle(i)
	i.state = detached
}

func (i *id) takeEvents() []*event {
	return i.channel.Remove(func(e *event) bool { return e.owner == i })
}

// migrateID is written to the new channel.
func (s *Service) migrateID(r request, cmd *idCmd) error {
	old := s.channels[int(cmd.Arg)]
	if old == nil {
		return syscall.EINVAL
	}
	i, err := s.findAny(old, cmd.ID)
	if err != nil {
		return err
	}
	events := i.takeEvents()
	i.channel = r.channel
	for _, e := range events {
		i.channel.Push(e)
	}
	return s.respondWithNumber(cmd.Response, i.reported)
}

func (s *Service) setOption(r request, cmd *optionCmd) error {
	i, err := s.find(r, cmd.ID)
	switch {
	case err != nil:
		return err
	case cmd.Level == levelIB:
		return fmt.Errorf("rdma_cm: %w (a path of the program's own; use rdma_resolve_route)", syscall.EOPNOTSUPP)
	case cmd.Level != levelID:
		return syscall.ENOSYS
	}
	switch cmd.Name {
	case optionTOS, optionACKTimeout:
		value, err := optionValue[uint8](s, cmd)
		if err != nil {
			return err
		}
		return i.setPathOption(cmd.Name, value)
	case optionReuseAddr, optionAFOnly:
		value, err := optionValue[int32](s, cmd)
		if err != nil {
			return err
		}
		return i.setPortOption(cmd.Name, value != 0)
	}
	return syscall.ENOSYS
}

func optionValue[T uint8 | int32](s *Service, cmd *optionCmd) (value T, err error) {
	if int64(cmd.Len) != int64(len(bytesOf(&value))) {
		return 0, syscall.EINVAL
	}
	err = s.memory.Read(cmd.Value, bytesOf(&value))
	return value, err
}

func (i *id) setPathOption(name uint32, value uint8) error {
	const maxTimeout = 31
	switch {
	case name == optionTOS:
		i.options.trafficClass = &value
	case i.qpType != verbs.RC && i.qpType != xrc.TypeSend || value > maxTimeout:
		return syscall.EINVAL
	default:
		i.options.timeout = &value
	}
	i.options.stale = true
	return nil
}

func (i *id) setPortOption(name uint32, on bool) error {
	switch {
	case name == optionReuseAddr && (i.state == idle || on && i.state != listening):
		i.options.reusePort = on
	case name == optionAFOnly && (i.state == idle || i.state == bound):
		i.options.ipv6Only = on
	default:
		return syscall.EINVAL
	}
	return nil
}
