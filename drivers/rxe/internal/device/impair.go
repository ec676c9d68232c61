package device

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/verbena/verbena/drivers/rxe/internal/link"
	"github.com/verbena/verbena/drivers/rxe/internal/roce"
	"github.com/verbena/verbena/internal/faults"
)

// maxHeld packets can be delayed at once. More are lost.
const maxHeld = 1 << 14

// impairment stands between the links and the engine while a test asks for a
// bad network. Every path delivers packets, so it applies to all of them.
type impairment struct {
	faults.Network
	active  bool
	device  *Device
	random  *rand.Rand
	held    []heldPacket // by time
	dropped uint64
}

type heldPacket struct {
	until  time.Duration
	packet *link.Packet
}

// FaultsTable returns the table of the faults interface.
func (d *Device) FaultsTable() *faults.Table {
	return &faults.Table{
		Impair: func(network faults.Network) {
			d.mu.Lock()
			defer d.mu.Unlock()
			d.impair.set(network)
		},
		Remove: d.remove,
	}
}

func (m *impairment) set(network faults.Network) {
	m.Network, m.active = network, network != faults.Network{Seed: network.Seed}
	m.random = rand.New(rand.NewPCG(network.Seed, 0))
}

func (m *impairment) receiver(d *Device) link.Receiver {
	if !m.active {
		return d.engine
	}
	m.device = d
	return m
}

// Receive implements link.Receiver.
func (m *impairment) Receive(p *link.Packet) {
	if p.Train {
		p.Uncouple(m)
		return
	}
	if m.DropNext > 0 || m.random.Float64() < m.Loss || len(m.held) >= maxHeld {
		m.DropNext = max(m.DropNext-1, 0)
		m.dropped++
		return
	}
	m.pass(p)
	if m.Duplication > 0 && m.random.Float64() < m.Duplication {
		m.pass(p)
	}
}

func (m *impairment) pass(p *link.Packet) {
	if m.Delay <= 0 && m.Jitter <= 0 {
		m.device.engine.Receive(p)
		return
	}
	kept := *p
	if kept.Payload, kept.Loan = bytes.Clone(p.Payload), nil; p.Recalled() {
		return
	}
	until := m.device.now() + m.Delay + time.Duration(m.random.Float64()*float64(m.Jitter))
	at, _ := slices.BinarySearchFunc(m.held, until+1, func(h heldPacket, t time.Duration) int { return cmp.Compare(h.until, t) })
	m.held = slices.Insert(m.held, at, heldPacket{until, &kept})
}

func (m *impairment) deadline() time.Duration {
	if len(m.held) == 0 {
		return roce.Never
	}
	return m.held[0].until
}

// release delivers the packets whose time has come, and reports whether any had.
func (m *impairment) release(now time.Duration, r link.Receiver) (released bool) {
	for ; m.deadline() <= now; m.held = m.held[1:] {
		r.Receive(m.held[0].packet)
		m.held[0].packet, released = nil, true
	}
	return released
}
