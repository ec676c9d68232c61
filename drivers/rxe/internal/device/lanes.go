package device

import (
	"net/netip"
	"runtime"
	"slices"
	"sync"

	"github.com/verbena/verbena/drivers/rxe/internal/lane"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/udp"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/drivers/rxe/internal/shm"
	"github.com/verbena/verbena/verbs/driver"
)

// Lane 0 serves QP 1. No caller polls it, so the connection manager never waits for one
// who has stopped. It has CQs too only if the system gives the device no second socket.

// maxLanes is more than there are processors, so that two busy CQs seldom share one.
func maxLanes() int { return min(1+max(2*runtime.GOMAXPROCS(0), 4), wire.Slots) }

// addLane makes the next lane, on the socket that open returns.
func (d *Device) addLane(open func(ready func()) (*udp.Link, error)) error {
	l, err := lane.New(lane.Config{
		Slot: len(d.users), Shared: &d.shared, Lanes: &d.lanes, Management: d.mads.receive, Impairment: d.impairment,
		Open: func(ready func()) (*udp.Link, netip.AddrPort, error) {
			link, err := open(ready)
			return link, d.Addr(), err
		},
	})
	if err == nil {
		d.lanes.Add(l)
		d.users = append(d.users, 0)
	}
	return err
}

// quietestLane returns the lane with the fewest users. That is a new one while the
// device may have more, and the system gives it a socket.
func (d *Device) quietestLane() *lane.Lane {
	if !slices.Contains(d.users[1:], 0) && len(d.users) < d.maxLanes {
		_ = d.addLane(d.socket.OpenNext) // sharing a lane is only slower
	}
	lanes := d.dataLanes()
	users := d.users[len(d.users)-len(lanes):]
	return lanes[slices.Index(users, slices.Min(users))]
}

// dataLanes returns the lanes that can have CQs.
func (d *Device) dataLanes() []*lane.Lane {
	all := d.lanes.All()
	return all[min(1, len(all)-1):]
}

// countUser adds a user to a lane, or with -1 removes one.
func (d *Device) countUser(l *lane.Lane, change int) {
	d.users[slices.Index(d.lanes.All(), l)] += change
}

func (d *Device) ringsAt(slot int) *shm.Port {
	if l := d.lanes.At(slot); l != nil {
		return l.Rings()
	}
	return nil
}

func (d *Device) sendLateACKs() {
	for _, l := range d.lanes.All() {
		l.SendLate()
	}
}

func (d *Device) lendProcessor(driver.Handle) {
	for _, l := range d.dataLanes() {
		l.Progress()
	}
}

// inProcess holds the open devices of this process by address.
var inProcess sync.Map // netip.AddrPort → *Device

func laneInProcess(address shm.Address) *lane.Lane {
	if found, ok := inProcess.Load(address.Device); ok {
		return found.(*Device).lanes.At(address.Slot)
	}
	return nil
}

// passThroughLanes returns once every lane has seen what the caller has changed.
func (d *Device) passThroughLanes() {
	for _, l := range d.lanes.All() {
		l.Do(func() {})
	}
}
