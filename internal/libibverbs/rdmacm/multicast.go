//go:build linux

package rdmacm

import (
	"context"
	"slices"
	"syscall"

	"github.com/verbena/verbena/cm/driver"
)

// membership is that of an ID in a multicast group. The service's lock guards it.
type membership struct {
	number   uint32
	uid      uint64
	owner    *id
	reported uint32

	ctx    context.Context // ends when the group is left
	cancel context.CancelFunc
	joined *driver.ID // or nil
}

// join makes a full member: the command cannot say that a program only sends, and
// librdmacm then merely leaves the QP unattached.
func (s *Service) join(r request, cmd *joinCmd) error {
	if !r.hasRoomForNumber() {
		return syscall.ENOSPC
	}
	group, err := cmd.Addr.addrPort()
	if err != nil {
		return err
	}
	i, err := s.find(r, cmd.ID)
	if err != nil {
		return err
	}
	if i.state != bound && i.state != addrResolved || i.port == 0 || !i.isDatagram() || !group.Addr().IsMulticast() {
		return syscall.EINVAL
	}
	m := &membership{uid: cmd.UID, owner: i}
	m.number = s.groups.add(m)
	if err := s.respondWithNumber(cmd.Response, m.number); err != nil {
		s.groups.remove(m.number)
		return err
	}
	m.ctx, m.cancel = context.WithCancel(s.stopping)
	i.groups = append(i.groups, m)
	config := driver.JoinConfig{Local: i.local.Addr(), Group: group.Addr(), AnyHostAddr: true}
	s.busy.Go(func() {
		joined, err := s.device.Table.Join(m.ctx, config)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.onJoined(m, joined, err)
	})
	return nil
}

func (s *Service) onJoined(m *membership, joined driver.Group, err error) {
	if err == nil {
		m.joined = &joined.ID
	}
	if m.ctx.Err() != nil {
		s.release(m)
		return
	}
	resp := eventResp{Event: eventJoined}
	if err != nil {
		resp = s.failure(eventJoinError, err)
	}
	resp.UID, resp.ID = m.uid, m.number
	s.setDestination(&resp.UD, joined.Attr)
	m.owner.channel.Push(&event{resp: resp, owner: m.owner, group: m})
}

// release ends a membership on the device.
func (s *Service) release(m *membership) {
	m.cancel()
	if m.joined != nil {
		_ = s.device.Table.Close(m.joined.Handle) // the kernel reports no error for that either
		m.joined = nil
	}
}

func (s *Service) leave(r request, cmd *idCmd) error {
	m := s.groups.get(cmd.ID)
	switch {
	case !r.hasRoomForNumber():
		return syscall.ENOSPC
	case m == nil:
		return syscall.ENOENT
	case m.owner.channel != r.channel:
		return syscall.EINVAL
	}
	s.release(m)
	s.groups.remove(m.number)
	m.owner.groups = slices.DeleteFunc(m.owner.groups, func(other *membership) bool { return other == m })
	r.channel.Remove(func(e *event) bool { return e.group == m })
	return s.respondWithNumber(cmd.Response, m.reported)
}
