//go:build linux && ibverbs

package main

// #include "verbs.h"
import "C"

import (
	"context"
	"fmt"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/libibverbs/eventq"
	"github.com/verbena/verbena/verbs"
)

// channel is an ibv_comp_channel.
type channel struct {
	object
	c             *C.struct_ibv_comp_channel
	notifications *eventq.Queue[*cq]
	mu            sync.Mutex // guards c.refcnt
}

//export verbena_create_comp_channel
func verbena_create_comp_channel(c *C.struct_ibv_context) C.long {
	ctx, err := findContext(c)
	if err != nil {
		return status(err)
	}
	notifications, err := eventq.New[*cq]()
	if err != nil {
		return status(err)
	}
	ch := &channel{object: object{context: ctx}, c: allocate[C.struct_ibv_comp_channel](), notifications: notifications}
	join(&ch.object, ch.c)
	*ch.c = C.struct_ibv_comp_channel{context: c, fd: C.int(notifications.FD())}
	return pointer(ch.c, nil)
}

//export verbena_destroy_comp_channel
func verbena_destroy_comp_channel(c *C.struct_ibv_comp_channel) C.long {
	return destroy(c, find[channel], func(ch *channel) error {
		if users := ch.use(0); users > 0 {
			return fmt.Errorf("the channel is %w by %d CQs", verbs.ErrBusy, users)
		}
		ch.notifications.Close()
		_ = unix.Close(int(c.fd)) // the program may have closed it
		return nil
	})
}

// use changes the number of the channel's CQs, and returns it.
func (ch *channel) use(change C.int) C.int {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.c.refcnt += change
	return ch.c.refcnt
}

// notifier passes the notifications of a CQ to its channel.
type notifier struct {
	channel *channel
	// armed has a value for each wait to come. It needs room for two: the first wait may
	// end with the notification of an earlier arming, while the CQ is armed again.
	armed   chan struct{}
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func (ch *channel) notifyFor(q *cq) *notifier {
	ctx, cancel := context.WithCancel(context.Background())
	n := &notifier{channel: ch, armed: make(chan struct{}, 2), cancel: cancel}
	ch.use(1)
	n.running.Go(func() {
		for {
			// It waits only while the CQ is armed, since a waiter ends the device's polling mode.
			select {
			case <-n.armed:
			case <-ctx.Done():
				return
			}
			if q.WaitNotification(ctx) != nil {
				return
			}
			ch.notifications.Push(q)
		}
	})
	return n
}

// stop is for a CQ that has been destroyed.
func (n *notifier) stop(q *cq) {
	n.cancel()
	n.running.Wait()
	n.channel.notifications.Remove(func(other *cq) bool { return other == q })
	n.channel.use(-1)
}

//export verbena_req_notify_cq
func verbena_req_notify_cq(c *C.struct_ibv_cq, solicitedOnly C.int) C.long {
	q, err := findCQ(c)
	if err != nil || q.notifier == nil {
		return status(err)
	}
	if err := q.Arm(solicitedOnly != 0); err != nil {
		return status(err)
	}
	select {
	case q.notifier.armed <- struct{}{}:
	default:
	}
	return 0
}

//export verbena_take_cq_event
func verbena_take_cq_event(c *C.struct_ibv_comp_channel) C.long {
	ch, err := find[channel](c)
	if err != nil {
		return status(err)
	}
	q, ok := ch.notifications.Pop(func(q *cq) { q.events.add(1) })
	if !ok {
		return -C.long(syscall.EAGAIN)
	}
	return pointer(q.c, nil)
}

//export verbena_ack_cq_events
func verbena_ack_cq_events(c *C.struct_ibv_cq, count C.uint) C.long {
	q, err := find[cq](c)
	if err == nil {
		q.events.add(-int(count))
	}
	return status(err)
}
