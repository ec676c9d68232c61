package roce

import (
	"net/netip"
	"time"

	"github.com/verbena/verbena/drivers/rxe/internal/queue"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/congestion"
)

// UC and UD have no ACKs to pace them. Programs count on a lossless fabric, whose links
// pause a sender before the receiver's buffer overflows. Within one host the engine does
// the same: now and then it checks the receiver's socket, and pauses while that is filling.

const (
	// firstCredit is sent before the first check. It fits the smallest socket of a device.
	firstCredit = 16 << 10
	// blindCredit is sent between checks that find no socket.
	blindCredit   = 256 << 10
	checkInterval = 100 * time.Microsecond
	// checkCost is about how long a check takes.
	checkCost = 20 * time.Microsecond
	// A socket that has not been read for maxPause pauses nobody, until it is read again.
	maxPause = 250 * time.Millisecond
	// A check that comes later than this may mean that the whole host stood still.
	maxCheckDelay = 10 * time.Millisecond
	// Past maxDestinations, all are forgotten.
	maxDestinations = 4096
)

// destination is what is known of the socket that unreliable packets go to.
type destination struct {
	credit    congestion.Bytes // what may be sent before the next check
	queued    int              // bytes in the socket at the last check
	unread    time.Duration    // for how long that has been too many, and has not fallen
	nextCheck time.Duration
}

// destinations keeps the latest outside the map, so that a stream needs no lookup.
type destinations struct {
	addr   netip.AddrPort
	latest destination
	others map[netip.AddrPort]destination
}

// at returns a pointer that is valid until the next call.
func (ds *destinations) at(addr netip.AddrPort) *destination {
	if addr == ds.addr {
		return &ds.latest
	}
	if len(ds.others) >= maxDestinations {
		clear(ds.others)
	}
	ds.others[ds.addr] = ds.latest
	d, known := ds.others[addr]
	if !known {
		d.credit = firstCredit
	}
	ds.addr = addr
	ds.latest = d
	return &ds.latest
}

// takeCredit reports whether the next packet of an unreliable request may leave. If not,
// the QP gets another turn at the next check.
func (q *QP) takeCredit(w *queue.SendWQE) bool {
	e, to := q.e, q.routeOf(w).To
	d := e.destinations.at(to)
	if d.credit <= 0 {
		now := e.Timers.Clock()
		if now >= d.nextCheck {
			queued, size := e.Link.Backlog(to)
			interval := checkInterval
			if e.Timers.Clock() == now {
				interval = 0 // under testing/synctest the clock stands still, and no timer fires
			}
			d.check(now, interval, queued, size)
		}
		if d.credit <= 0 {
			e.count.pauses++
			if !q.pause(d.nextCheck - now) {
				e.schedule(q)
			}
			return false
		}
	}
	d.credit -= q.packetCost(w)
	return true
}

// check grants credit, or sets the time of the next check. A packet can take twice its
// cost in the socket, so a quarter of that is granted while at most a quarter is in use.
func (d *destination) check(now, interval time.Duration, queued, size int) {
	switch {
	case size == 0:
		d.credit = blindCredit
		d.unread = 0
	case queued <= size/4:
		d.credit = congestion.Bytes(size / 4)
		d.unread = 0
	case queued < d.queued:
		// The socket is being read, and others may keep it this full for good. One packet goes.
		d.credit = 1
		d.unread = 0
	case d.unread >= maxPause:
		d.credit = congestion.Bytes(size / 4)
	default:
		d.unread += max(interval, checkCost) + min(now-d.nextCheck, maxCheckDelay)
		d.nextCheck = now + interval
	}
	d.queued = queued
}
