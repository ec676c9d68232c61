package gsi

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/cm/driver"
	verbs "github.com/verbena/verbena/verbs/driver"
)

// network joins a client and a server on a simulated clock.
type network struct {
	t              testing.TB
	now            time.Time
	random         *rand.Rand
	client, server *Machine
	listener       *ID
	lastQPN        uint32

	loss, duplication float64
	jitter            time.Duration
	drop              func(*Message) bool // if set, decides too
	inFlight          []flight
	sent              []*Message
}

type flight struct {
	at       time.Time
	from, to *Machine
	mad      []byte
}

var service = netip.MustParseAddrPort("192.0.2.2:7471")

func newNetwork(t testing.TB, seed uint64, backlog int) *network {
	n := &network{t: t, now: time.Unix(1, 0), random: rand.New(rand.NewPCG(seed, 0)), lastQPN: 16}
	machine := func(i uint64) *Machine {
		return NewMachine(Port{Addr: netip.MustParseAddrPort(fmt.Sprintf("192.0.2.%d:4791", i)), GUID: i, Slot: int(i), MTU: carries(verbs.MTU4096)}, n.random.Uint64)
	}
	n.client, n.server = machine(1), machine(2)
	var err error
	n.listener, err = n.server.Listen(driver.ListenConfig{Local: service, Protocol: driver.ProtocolTCP, Backlog: backlog})
	require.NoError(t, err)
	return n
}

func carries(mtu verbs.MTU) func(netip.Addr) verbs.MTU {
	return func(netip.Addr) verbs.MTU { return mtu }
}

func (n *network) collect(from, to *Machine) {
	for _, p := range from.Outbox() {
		require.Equal(n.t, to.port.Addr, p.Peer)
		msg, err := Decode(p.MAD)
		require.NoError(n.t, err)
		n.sent = append(n.sent, msg)
		if n.random.Float64() < n.loss || n.drop != nil && n.drop(msg) {
			continue
		}
		for again := true; again; again = n.random.Float64() < n.duplication {
			delay := time.Duration(n.random.Int64N(int64(n.jitter) + 1))
			n.inFlight = append(n.inFlight, flight{n.now.Add(delay), from, to, p.MAD})
		}
	}
}

// run lets time pass, and calls the programs, if there are any, between steps.
func (n *network) run(span time.Duration, programs ...func()) {
	const step = 10 * time.Millisecond
	for end := n.now.Add(span); ; {
		for _, program := range programs {
			program()
		}
		n.collect(n.client, n.server)
		n.collect(n.server, n.client)
		moved := false
		n.inFlight = slices.DeleteFunc(n.inFlight, func(f flight) bool {
			if !f.at.After(n.now) {
				f.to.Receive(n.now, Packet{Peer: f.from.port.Addr, MAD: f.mad})
				moved = true
			}
			return !f.at.After(n.now)
		})
		if moved {
			continue
		}
		if !n.now.Before(end) {
			return
		}
		next := end
		for _, m := range []*Machine{n.client, n.server} {
			if at, ok := m.Deadline(); ok && at.Before(next) {
				next = at
			}
		}
		if len(n.inFlight) > 0 || next.Before(n.now.Add(step)) {
			next = n.now.Add(step)
		}
		n.now = next
		n.client.Tick(n.now)
		n.server.Tick(n.now)
	}
}

func (n *network) params() driver.Params {
	n.lastQPN++
	return driver.Params{QPN: n.lastQPN}
}

func (n *network) dial(remote netip.AddrPort, protocol driver.Protocol, p driver.Params) *ID {
	id, err := n.client.Route(driver.RouteConfig{Remote: remote, Protocol: protocol})
	require.NoError(n.t, err)
	require.NoError(n.t, n.client.Connect(id, p))
	n.client.SendRequest(n.now, id, n.server.port.Addr)
	return id
}

// expect lets what is in flight arrive, and takes the ID's next event.
func (n *network) expect(id *ID, want driver.EventType) driver.Event {
	n.t.Helper()
	n.run(0)
	event, _ := id.NextEvent()
	require.Equal(n.t, want, event.Type)
	return event
}

func (n *network) request(p driver.Params) (active, passive *ID) {
	active = n.dial(service, driver.ProtocolTCP, p)
	return active, n.expect(n.listener, driver.EventRequest).Request.Handle.(*ID)
}

func (n *network) connect(p driver.Params) (active, passive *ID) {
	active, passive = n.request(p)
	require.NoError(n.t, n.server.Accept(n.now, passive, n.params()))
	n.expect(active, driver.EventReply)
	require.NoError(n.t, n.client.Establish(active))
	n.expect(passive, driver.EventEstablished)
	return active, passive
}

func (n *network) count(kind Kind) (count int) {
	for _, msg := range n.sent {
		if msg.Kind == kind {
			count++
		}
	}
	return count
}

// first returns a drop function that loses the first message of a kind.
func first(kind Kind) func(*Message) bool {
	done := false
	return func(msg *Message) bool {
		hit := !done && msg.Kind == kind
		done = done || hit
		return hit
	}
}

// requireEmpty closes the IDs, waits out all timers, and checks that nothing is left.
func (n *network) requireEmpty(active, passive []*ID) {
	n.t.Helper()
	for _, id := range active {
		n.client.Close(n.now, id)
	}
	for _, id := range append(passive, n.listener) {
		n.server.Close(n.now, id)
	}
	n.run(5 * time.Minute)
	require.Zero(n.t, n.client.Live())
	require.Zero(n.t, n.server.Live())
}
