//go:build linux

package rdmacm

import (
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/verbena/verbena/cm/driver"
)

const (
	// keepAlive finds a peer that has died, where no kernel disconnects for it.
	keepAlive = 15 * time.Second
	// timeWaitSpan is about what Linux waits on RoCE before a QP may be used again.
	timeWaitSpan = time.Second

	// A request for a closed port of this host is sent again after firstRedial, and then
	// after twice as long each time: for 315 ms in all.
	firstRedial = 5 * time.Millisecond
	maxRedials  = 6

	maxRetries = 7
	qpnMask    = 1<<24 - 1
	// reasonVendorOption is the one reason beside ReasonConsumer that a program may give.
	reasonVendorOption = 35
	// qpEventEstablished is IBV_EVENT_COMM_EST.
	qpEventEstablished = 4
)

func (p *connParam) params() driver.Params {
	return driver.Params{
		QPN: p.QPN & qpnMask, SRQ: p.SRQ != 0, InitiatorDepth: p.InitiatorDepth, ResponderResources: p.ResponderResources,
		Retries: min(p.Retries, maxRetries), RNRRetries: min(p.RNRRetries, maxRetries),
		PrivateData: slices.Clone(p.PrivateData[:p.PrivateDataLen]), KeepAlive: keepAlive,
	}
}

// checkData keeps the promise to drivers that private data is within its limit.
func (i *id) checkData(length uint8, connectionLimit, lookupLimit int) error {
	limit := connectionLimit
	if i.isDatagram() {
		limit = lookupLimit
	}
	if int(length) > limit {
		return fmt.Errorf("rdma_cm: %w (the private data has %d bytes, and the limit is %d)", syscall.EINVAL, length, limit)
	}
	return nil
}

func (s *Service) connect(r request, cmd *connectCmd) error {
	i, err := s.find(r, cmd.ID)
	if err != nil {
		return err
	}
	if cmd.Param.Valid == 0 || i.state != routeResolved {
		return syscall.EINVAL
	}
	if err := i.checkData(cmd.Param.PrivateDataLen, driver.MaxRequestData, driver.MaxLookupData); err != nil {
		return err
	}
	i.offer = cmd.Param.params()
	if err := s.device.Table.Connect(i.handle.Handle, i.offer); err != nil {
		return withErrno(err)
	}
	i.state = connecting
	i.attr.InitiatorDepth, i.attr.ResponderResources = cmd.Param.InitiatorDepth, cmd.Param.ResponderResources
	return nil
}

// redialLater reports whether a request that found no listener will be sent again.
//
// Some servers, such as perftest's, tell their client to connect and only then listen.
// An adapter's client is slow enough for that. Here it can be faster than the server,
// above all when the two share a processor.
func (s *Service) redialLater(i *id) bool {
	onThisHost := i.remote.Addr().IsLoopback() || i.remote.Addr() == i.local.Addr()
	if i.state != connecting || !onThisHost || i.redials == maxRedials {
		return false
	}
	i.timer = time.AfterFunc(firstRedial<<i.redials, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if i.state == connecting {
			s.resolve(i, 0)
		}
	})
	i.redials++
	return true
}

// redial is given the result of the resolve that redialLater has started.
func (s *Service) redial(i *id, route driver.ID, err error) {
	if err == nil {
		s.adopt(i, route, 0)
		err = s.device.Table.Connect(route.Handle, i.offer)
	}
	if err != nil {
		i.onRejected(driver.Event{Reason: driver.ReasonNoListener})
	}
}

// accept answers a request or, without parameters, confirms a reply.
func (s *Service) accept(r request, cmd *acceptCmd) error {
	i, err := s.find(r, cmd.ID)
	if err != nil {
		return err
	}
	switch {
	case cmd.Param.Valid == 0 && i.state == replied:
		if err := s.device.Table.Establish(i.handle.Handle); err != nil {
			return withErrno(err)
		}
		i.state = established
		return nil
	case cmd.Param.Valid == 0 || i.state != requested:
		return syscall.EINVAL
	}
	err = i.checkData(cmd.Param.PrivateDataLen, driver.MaxReplyData, driver.MaxLookupReplyData)
	if err == nil {
		err = withErrno(s.device.Table.Accept(i.handle.Handle, cmd.Param.params()))
	}
	if err != nil {
		_ = s.device.Table.Reject(i.handle.Handle, nil) // as Linux does; the first error tells more
		i.state = ended
		return err
	}
	i.uid, i.state = cmd.UID, accepted
	i.attr.InitiatorDepth, i.attr.ResponderResources = cmd.Param.InitiatorDepth, cmd.Param.ResponderResources
	return nil
}

func (s *Service) reject(r request, cmd *rejectCmd) error {
	i, err := s.find(r, cmd.ID)
	switch {
	case err != nil:
		return err
	case cmd.Reason == reasonVendorOption:
		return fmt.Errorf("rdma_cm: %w (vendors' options are not exchanged; use rdma_reject)", syscall.EOPNOTSUPP)
	case cmd.Reason != 0 && driver.Reason(cmd.Reason) != driver.ReasonConsumer, i.state != requested && i.state != replied:
		return syscall.EINVAL
	}
	if err := i.checkData(cmd.PrivateDataLen, driver.MaxRejectData, driver.MaxLookupReplyData); err != nil {
		return err
	}
	if err := s.device.Table.Reject(i.handle.Handle, slices.Clone(cmd.PrivateData[:cmd.PrivateDataLen])); err != nil {
		return withErrno(err)
	}
	i.state = ended
	return nil
}

// disconnect succeeds, as on Linux, for any ID that has listened or sent or got a request.
func (s *Service) disconnect(r request, number *uint32) error {
	i, err := s.find(r, *number)
	switch {
	case err != nil:
		return err
	case i.state != listening && i.state < connecting:
		return syscall.EINVAL
	case i.isDatagram():
	case i.state == accepted || i.unconfirmed:
		// Messages can overtake the peer's confirmation, and a program can be done with them.
		i.wantsDisconnect = true
	case i.state == established:
		i.state = disconnecting
		return s.sendDisconnect(i)
	case i.state == disconnected:
		s.startTimeWait(i)
		return s.sendDisconnect(i)
	}
	return nil
}

func (s *Service) sendDisconnect(i *id) error {
	err := s.device.Table.Disconnect(i.handle.Handle)
	if errors.Is(err, driver.ErrInvalid) { // the peer has ended it, and that event is on its way
		return nil
	}
	return withErrno(err)
}

func (s *Service) startTimeWait(i *id) {
	i.state = ended
	i.timer = time.AfterFunc(timeWaitSpan, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if i.state == ended {
			i.post(eventResp{Event: eventTimeWaitExit})
		}
	})
}

// notify takes the program's word that a message has arrived ahead of the peer's confirmation.
func (s *Service) notify(r request, cmd *shortCmd) error {
	i, err := s.find(r, cmd.ID)
	switch {
	case err != nil:
		return err
	case cmd.Arg != qpEventEstablished || i.isDatagram():
		return syscall.EINVAL
	case i.state == established:
		return syscall.EISCONN
	case i.state != accepted:
		return syscall.EINVAL
	}
	i.state, i.unconfirmed = established, true
	i.post(eventResp{Event: eventEstablished})
	return nil
}
