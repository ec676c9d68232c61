package gsi

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"net/netip"
	"sync"
	"time"

	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/iface"
	verbs "github.com/verbena/verbena/verbs/driver"
)

// Agent runs a Machine on the real clock. It has no goroutine but those of its
// listeners' notices.
type Agent struct {
	send func(Packet)
	gone <-chan struct{}

	mu      sync.Mutex
	machine *Machine
	timer   *time.Timer
	notices map[*ID]*notice
}

// NewAgent returns the connection manager of a device. send may drop packets,
// and must not call Deliver. gone is closed when the device is closed or removed.
func NewAgent(port Port, send func(Packet), gone <-chan struct{}) *Agent {
	return &Agent{send: send, gone: gone, machine: NewMachine(port, random), notices: map[*ID]*notice{}}
}

func random() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // never fails
	return binary.LittleEndian.Uint64(b[:])
}

// Deliver handles a datagram that arrived.
func (a *Agent) Deliver(p Packet) {
	a.step(func(now time.Time) { a.machine.Receive(now, p.Peer, p.MAD) })
}

// Stop frees what would outlive a device that closes.
func (a *Agent) Stop() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.timer != nil {
		a.timer.Stop()
	}
	for _, n := range a.notices {
		n.remove()
	}
	clear(a.notices)
}

// do runs a step of the machine, and then sends what that produced. It sends
// under the lock, so that nothing is sent out of order.
func (a *Agent) do(step func(now time.Time) error) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	select {
	case <-a.gone:
		return iface.ErrRemoved
	default:
	}
	err := step(time.Now())
	for _, p := range a.machine.Outbox() {
		a.send(p)
	}
	switch at, due := a.machine.Deadline(); {
	case due && a.timer == nil:
		a.timer = time.AfterFunc(time.Until(at), func() { a.step(a.machine.Tick) })
	case due:
		a.timer.Reset(time.Until(at))
	}
	return err
}

// step is do for a step that cannot fail, and is moot once the device has gone.
func (a *Agent) step(step func(now time.Time)) {
	_ = a.do(func(now time.Time) error {
		step(now)
		return nil
	})
}

// Table returns the cm interface.
func (a *Agent) Table() *driver.Table {
	m := a.machine
	return &driver.Table{
		Listen: a.listen, Resolve: a.resolve, Connect: a.connect, NextEvent: a.nextEvent, Close: a.close,
		Establish: func(id verbs.Handle) error {
			return a.do(func(time.Time) error { return m.Establish(id.(*ID)) })
		},
		Accept: func(id verbs.Handle, p driver.Params) error {
			return a.do(func(now time.Time) error { return m.Accept(now, id.(*ID), p) })
		},
		Reject: func(id verbs.Handle, data []byte) error {
			return a.do(func(now time.Time) error { return m.Reject(now, id.(*ID), data) })
		},
		Disconnect: func(id verbs.Handle) error {
			return a.do(func(now time.Time) error { return m.Disconnect(now, id.(*ID)) })
		},
	}
}

func (a *Agent) listen(config driver.ListenConfig) (listener driver.ID, err error) {
	const attempts = 100 // at a free port that no other process has
	for range attempts {
		err = a.do(func(now time.Time) error {
			id, err := a.machine.Listen(config)
			if err != nil {
				return err
			}
			n, err := postNotice(config.Protocol, id.local, a.machine.port.Addr)
			if err != nil {
				a.machine.Close(now, id)
				return err
			}
			a.notices[id], listener = n, id.Describe()
			return nil
		})
		if config.Local.Port() != 0 || !errors.Is(err, driver.ErrAddrInUse) {
			break
		}
	}
	return listener, err
}

func (a *Agent) resolve(ctx context.Context, config driver.RouteConfig) (route driver.ID, err error) {
	own, remote := a.machine.port.Addr, config.Remote.Addr()
	peer, found, err := findDevice(ctx, config.Protocol, config.Remote)
	switch {
	case err != nil:
		return route, err
	case found:
	case remote.IsLoopback() && own.Addr().IsLoopback():
		// Nobody listens, and there may be no device to say so. Ours will.
		peer = own
	case remote.IsLoopback():
		return route, driver.ErrNoRoute
	default:
		peer = netip.AddrPortFrom(remote, RoCEPort)
	}
	err = a.do(func(time.Time) error {
		id, err := a.machine.Route(config, peer)
		if err == nil {
			route = id.Describe()
		}
		return err
	})
	return route, err
}

func (a *Agent) connect(id verbs.Handle, p driver.Params) error {
	return a.do(func(now time.Time) error { return a.machine.Connect(now, id.(*ID), p) })
}

func (a *Agent) nextEvent(ctx context.Context, handle verbs.Handle) (driver.Event, error) {
	id := handle.(*ID)
	for {
		a.mu.Lock()
		event, ok := id.NextEvent()
		a.mu.Unlock()
		if ok {
			return event, nil
		}
		select {
		case <-id.Ready():
		case <-a.gone:
			return event, iface.ErrRemoved
		case <-ctx.Done():
			return event, ctx.Err()
		}
	}
}

func (a *Agent) close(handle verbs.Handle) error {
	id := handle.(*ID)
	a.mu.Lock()
	if n := a.notices[id]; n != nil {
		n.remove()
		delete(a.notices, id)
	}
	a.mu.Unlock()
	a.step(func(now time.Time) { a.machine.Close(now, id) })
	return nil
}
