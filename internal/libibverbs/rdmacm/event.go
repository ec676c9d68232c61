//go:build linux

package rdmacm

import (
	"errors"
	"syscall"

	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/iface"
)

// event waits in the channel of its owner.
type event struct {
	resp  eventResp
	owner *id
	// request is the new ID of an eventConnectRequest, whose owner is the listener.
	request *id
	group   *membership
}

func (i *id) post(resp eventResp) {
	if i.uid != 0 {
		resp.UID, resp.ID = i.uid, i.number
		i.channel.Push(&event{resp: resp, owner: i})
	}
}

func (s *Service) getEvent(r request, response *uint64) error {
	if r.room < int(oldEventSize) {
		return syscall.ENOSPC
	}
	if r.channel.Len() == 0 {
		return syscall.EAGAIN
	}
	// A bad address must not cost the event.
	if err := s.memory.Write(*response, r.fit(bytesOf(new(eventResp)))); err != nil {
		return err
	}
	e, _ := r.channel.Pop(nil) // the lock has kept it there
	e.owner.reported++
	if e.group != nil {
		e.group.reported++
	}
	if e.request != nil {
		e.request.channel = r.channel
		if listener := e.owner.handle; listener != nil {
			<-listener.backlog
		}
	}
	return s.memory.Write(*response, r.fit(bytesOf(&e.resp)))
}

// writeEvent queues an event of the program's own, or of librdmacm's.
func (s *Service) writeEvent(r request, cmd *writeEventCmd) error {
	if cmd.Event != eventUser && cmd.Event != eventInternal {
		return syscall.EINVAL
	}
	i, err := s.find(r, cmd.ID)
	if err != nil {
		return err
	}
	resp := eventResp{UID: i.uid, ID: i.number, Event: cmd.Event, Status: cmd.Status}
	copy(bytesOf(&resp.UD), bytesOf(&cmd.Arg))
	i.channel.Push(&event{resp: resp, owner: i})
	return nil
}

func (s *Service) onRequest(listener *id, e driver.Event) {
	i := &id{protocol: listener.protocol, qpType: listener.qpType, state: requested}
	i.number = s.ids.add(i)
	s.adopt(i, e.Request, 0)
	resp := i.takeOffer(eventConnectRequest, e)
	resp.UID, resp.ID = listener.uid, i.number
	listener.channel.Push(&event{resp: resp, owner: listener, request: i})
}

// takeOffer keeps what a request or a reply says, and returns it as an event.
func (i *id) takeOffer(kind uint32, e driver.Event) eventResp {
	resp := i.withData(kind, e.Peer.PrivateData)
	i.attr = e.Attr
	if i.isDatagram() {
		return resp
	}
	// The program sees the two depths from its own side.
	i.attr.InitiatorDepth, i.attr.ResponderResources = e.Peer.ResponderResources, e.Peer.InitiatorDepth
	p := resp.conn()
	p.QPN = e.Peer.QPN
	p.InitiatorDepth, p.ResponderResources = i.attr.InitiatorDepth, i.attr.ResponderResources
	p.Retries, p.RNRRetries = e.Peer.Retries, e.Peer.RNRRetries
	if e.Peer.SRQ {
		p.SRQ = 1
	} else {
		p.FlowControl = 1
	}
	return resp
}

func (i *id) withData(kind uint32, data []byte) eventResp {
	resp := eventResp{Event: kind}
	if i.isDatagram() {
		resp.UD.PrivateDataLen = uint8(copy(resp.UD.PrivateData[:], data))
	} else {
		resp.conn().PrivateDataLen = uint8(copy(resp.conn().PrivateData[:], data))
	}
	return resp
}

func (s *Service) onEvent(i *id, e driver.Event) {
	switch e.Type {
	case driver.EventReply:
		s.onReply(i, e)
	case driver.EventEstablished:
		s.onEstablished(i)
	case driver.EventRejected:
		if e.Reason != driver.ReasonNoListener || !s.redialLater(i) {
			i.onRejected(e)
		}
	case driver.EventUnreachable:
		i.end(eventResp{Event: eventUnreachable, Status: -int32(syscall.ETIMEDOUT)})
	case driver.EventDisconnected:
		answered := i.state == disconnecting || i.wantsDisconnect
		i.end(eventResp{Event: eventDisconnected})
		i.state = disconnected
		if answered {
			_ = s.sendDisconnect(i) // for a peer that has disconnected too; the program has had its result
			s.startTimeWait(i)
		}
	case driver.EventAddrChange:
		i.post(eventResp{Event: eventAddrChange})
	default:
	}
}

func (i *id) end(resp eventResp) {
	i.state, i.unconfirmed = ended, false
	i.post(resp)
}

func (i *id) onRejected(e driver.Event) {
	resp := i.withData(eventRejected, e.Peer.PrivateData)
	resp.Status = int32(e.Reason)
	if i.isDatagram() {
		resp.Event, resp.Status = eventUnreachable, lookupStatus(e.Reason)
	}
	i.end(resp)
}

func (s *Service) onReply(i *id, e driver.Event) {
	switch {
	case !i.isDatagram():
		i.state = replied
		i.post(i.takeOffer(eventConnectResponse, e))
	case e.Attr.QKey != driver.QKey:
		i.end(eventResp{Event: eventAddrError, Status: -int32(syscall.EINVAL)})
	default:
		resp := i.takeOffer(eventEstablished, e)
		s.setDestination(&resp.UD, e.Attr)
		i.end(resp)
	}
}

func (s *Service) onEstablished(i *id) {
	if !i.unconfirmed {
		i.post(eventResp{Event: eventEstablished})
	}
	i.state, i.unconfirmed = established, false
	if i.wantsDisconnect {
		i.state = disconnecting
		_ = s.sendDisconnect(i) // the program has had its result
	}
}

// lookupStatus is the inverse of driver.LookupReason.
func lookupStatus(reason driver.Reason) int32 {
	const redirect, last = 4, 5
	for status := uint8(1); status <= last; status++ {
		if driver.LookupReason(status) == reason {
			return int32(status)
		}
	}
	return redirect
}

// onFailure is for an ID whose handle gives no more events.
func (s *Service) onFailure(i *id, err error) {
	if !errors.Is(err, iface.ErrRemoved) {
		i.end(s.failure(eventConnectError, err))
		return
	}
	i.post(eventResp{Event: eventDeviceRemoval})
	s.detach(i)
}
