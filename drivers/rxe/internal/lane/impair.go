package lane

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/drivers/rxe/internal/timer"
	"github.com/verbena/verbena/internal/faults"
)

// maxDelayed packets can be held by one lane. More are lost.
const maxDelayed = 1 << 14

// Impairment is a bad network that a test has asked for. A device's lanes share one.
type Impairment struct {
	mu      sync.Mutex // guards what follows; it is taken after a lane's lock
	network faults.Network
	random  *rand.Rand
}

// NewImpairment returns nil for a good network.
func NewImpairment(network faults.Network) *Impairment {
	if network == (faults.Network{Seed: network.Seed}) {
		return nil
	}
	return &Impairment{network: network, random: rand.New(rand.NewPCG(network.Seed, 0))}
}

// fate appends the delay of each copy of a packet that is to arrive.
func (m *Impairment) fate(delays []time.Duration) []time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	n := &m.network
	if n.DropNext > 0 || m.random.Float64() < n.Loss {
		n.DropNext = max(n.DropNext-1, 0)
		return delays
	}
	copies := 1
	if n.Duplication > 0 && m.random.Float64() < n.Duplication {
		copies = 2
	}
	for range copies {
		delay := n.Delay
		if n.Jitter > 0 {
			delay += time.Duration(m.random.Float64() * float64(n.Jitter))
		}
		delays = append(delays, delay)
	}
	return delays
}

// Impair sets what happens to the packets that arrive from now on. Rings lose nothing,
// so the QPs to and from an impaired lane use packets.
func (l *Lane) Impair(m *Impairment) { l.Do(func() { l.setImpairment(m) }) }

func (l *Lane) setImpairment(m *Impairment) {
	l.impairment = m
	l.rings.Refuse(m != nil)
}

// delayLine holds the packets that an Impairment has delayed.
type delayLine struct {
	packets []delayedPacket // by time
	timer   timer.Timer
	dropped uint64
}

type delayedPacket struct {
	until  time.Duration
	packet *wire.Packet
}

func (l *Lane) receiveImpaired(p *wire.Packet) {
	d := &l.delayed
	delays := l.impairment.fate(make([]time.Duration, 0, 2))
	if len(delays) == 0 || len(d.packets) >= maxDelayed {
		d.dropped++
		return
	}
	for _, delay := range delays {
		if delay <= 0 {
			l.packets.Receive(p)
			continue
		}
		until := l.timers.Clock() + delay
		at, _ := slices.BinarySearchFunc(d.packets, until+1, func(held delayedPacket, t time.Duration) int {
			return cmp.Compare(held.until, t)
		})
		d.packets = slices.Insert(d.packets, at, delayedPacket{until, clone(p)})
		if at == 0 {
			l.timers.Start(&d.timer, delay)
		}
	}
}

func (l *Lane) releaseDelayed() {
	d := &l.delayed
	now := l.timers.Clock()
	for len(d.packets) > 0 && d.packets[0].until <= now {
		l.packets.Receive(d.packets[0].packet)
		d.packets[0].packet = nil
		d.packets = d.packets[1:]
	}
	if len(d.packets) > 0 {
		l.timers.Start(&d.timer, d.packets[0].until-now)
	}
}
