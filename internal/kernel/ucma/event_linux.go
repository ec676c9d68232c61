package ucma

import (
	"context"
	"errors"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/iface"
	verbs "github.com/verbena/verbena/verbs/driver"
)

func nextRaw(c *channel) (*eventResp, error) {
	in, out := getEvent{}, new(eventResp)
	return out, call(c, cmdGetEvent, &in, &in.Response, out)
}

// conn returns the other member of the union, which is shorter and as aligned.
func (e *eventResp) conn() *connParam { return (*connParam)(unsafe.Pointer(&e.UD)) }

// destination returns what a send to a service or a group needs.
func (p *udParam) destination() verbs.QPAttr {
	return verbs.QPAttr{Path: pathOf(&p.AHAttr), RemoteQPN: p.QPNum, QKey: p.QKey}
}

// await gives the kernel's events to take, until that is done.
func (i *id) await(ctx context.Context, take func(*channel, *eventResp) (done bool, err error)) error {
	for {
		var ch *channel
		done := false
		err := i.do(func(c *channel) error {
			if ch, done = c, len(i.requests) > 0; done {
				return nil
			}
			event, err := nextRaw(c)
			switch {
			case err != nil:
			case event.Event == eventDeviceRemoval:
				err = iface.ErrRemoved
			default:
				done, err = take(c, event)
			}
			return err
		})
		if errors.Is(err, unix.EAGAIN) {
			err = ch.wait(ctx, i.dev.removed)
		}
		if err != nil || done {
			return err
		}
	}
}

func (i *id) nextEvent(ctx context.Context) (event driver.Event, err error) {
	if d := i.dial.Load(); d != nil && !i.answered.Load() {
		event, err = i.awaitDial(ctx, d)
		if err != nil || event.Type != 0 {
			return event, err
		}
	}
	err = i.await(ctx, func(c *channel, raw *eventResp) (bool, error) {
		if raw.Event == eventConnectRequest {
			i.keepRequest(raw, c)
		} else {
			event = i.translate(c, raw)
		}
		return event.Type != 0, nil
	})
	if err != nil || event.Type != 0 {
		return event, explain("get an event", err)
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	event = i.requests[0]
	i.requests = slices.Delete(i.requests, 0, 1)
	return event, nil
}

// keepRequest gives a request a channel of its own, and queues it. The request
// is in owner or else in the listener's channel, and the result says whether it
// was in owner. One that cannot be kept is rejected.
func (i *id) keepRequest(raw *eventResp, owner *channel) (inOwner bool) {
	ch, err := openChannel()
	if err != nil {
		return i.destroy(raw.ID) != nil
	}
	if inOwner = ch.adopt(raw.ID, owner) == nil; !inOwner && ch.adopt(raw.ID, i.ch) != nil {
		ch.close()
		return i.destroy(raw.ID) != nil
	}
	request := &id{dev: i.dev, num: raw.ID, protocol: i.protocol, qpType: i.qpType, ch: ch}
	event := driver.Event{Type: driver.EventRequest}
	if event.Request, err = request.describe(ch); err == nil {
		err = request.readOffer(ch, raw, &event)
	}
	// The peer has given up already, or has come over TCP to a wildcard for another type of QP.
	if err != nil || request.iwarp && i.qpType != verbs.RC {
		ch.close()
		return inOwner
	}
	i.requests = append(i.requests, event)
	return inOwner
}

// destroy ends a request that is in the listener's channel.
func (i *id) destroy(num uint32) error {
	in := destroyID{ID: num}
	return call(i.ch, cmdDestroyID, &in, &in.Response, new(uint32))
}

// translate returns an event without a type for one that is of no interest.
func (i *id) translate(c *channel, raw *eventResp) (event driver.Event) {
	if i.iwarp {
		if event, ok := i.translateIWARP(raw); ok {
			return event
		}
	}
	lookup := i.isLookup()
	switch {
	case raw.Event == eventConnectResponse:
		// If this fails the peer has rejected us since, and that event is next.
		if i.readOffer(c, raw, &event) == nil {
			event.Type = driver.EventReply
		}
	case raw.Event == eventEstablished && lookup:
		event.Type, event.Peer = driver.EventReply, driver.Params{QPN: raw.UD.QPNum, PrivateData: i.privateData(raw)}
		event.Attr = raw.UD.destination()
	case raw.Event == eventEstablished:
		event.Type = driver.EventEstablished
	case raw.Event == eventRejected:
		event.Type, event.Reason, event.Peer.PrivateData = driver.EventRejected, driver.Reason(raw.Status), i.privateData(raw)
	case raw.Event == eventUnreachable && lookup && raw.Status > 0:
		event.Type, event.Reason, event.Peer.PrivateData = driver.EventRejected, driver.LookupReason(uint8(raw.Status)), i.privateData(raw)
	case raw.Event == eventAddrError: // a lookup was answered with a Q_Key that the kernel refuses
		event.Type, event.Reason = driver.EventRejected, driver.ReasonUnsupported
	case raw.Event == eventUnreachable, raw.Event == eventConnectError:
		event.Type = driver.EventUnreachable
	case raw.Event == eventDisconnected:
		event.Type = driver.EventDisconnected
	case raw.Event == eventAddrChange:
		event.Type = driver.EventAddrChange
	}
	return event
}

func (i *id) privateData(raw *eventResp) []byte {
	if i.isLookup() {
		return slices.Clone(raw.UD.PrivateData[:raw.UD.PrivateDataLen])
	}
	return slices.Clone(raw.conn().PrivateData[:raw.conn().PrivateDataLen])
}

// readOffer fills in what a request or a reply says.
func (i *id) readOffer(c *channel, raw *eventResp, event *driver.Event) error {
	event.Peer.PrivateData = i.privateData(raw)
	if i.isLookup() {
		return nil
	}
	p, peer := raw.conn(), &event.Peer
	peer.QPN, peer.SRQ, peer.Retries, peer.RNRRetries = p.QPNum, p.SRQ != 0, p.RetryCount, p.RNRRetryCount
	// The kernel has turned these two round, to our point of view.
	peer.InitiatorDepth, peer.ResponderResources = p.ResponderResources, p.InitiatorDepth
	if i.iwarp {
		peer.PrivateData = padded(peer.PrivateData, driver.MaxRequestData)
		return nil
	}
	rtr, err := i.qpAttr(c, verbs.StateRTR)
	if err != nil {
		return err
	}
	rts, err := i.qpAttr(c, verbs.StateRTS)
	event.Attr = verbs.QPAttr{
		Path: pathOf(&rtr.AHAttr), MTU: verbs.MTU(rtr.PathMTU), RemoteQPN: rtr.DestQPNum,
		// The kernel draws 32 random bits, and sends 24.
		RecvPSN: rtr.RQPSN & 0xffffff, SendPSN: rts.SQPSN & 0xffffff,
		Timeout: rts.Timeout, Retries: rts.RetryCnt, RNRRetries: rts.RNRRetry,
	}
	return err
}
