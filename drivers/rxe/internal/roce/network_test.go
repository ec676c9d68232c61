package roce

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"runtime/debug"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/rxe/internal/dma"
	"github.com/verbena/verbena/drivers/rxe/internal/queue"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/drivers/rxe/internal/timer"
	"github.com/verbena/verbena/verbs/driver"
)

// network is a seeded simulation of a bad network, with its own clock. Packets
// cross it as bytes, with their ICRC.
type network struct {
	t      require.TestingT
	random *rand.Rand
	now    time.Duration
	hosts  []*host
	flying []datagram

	loss, duplication, reordering, corruption float64
	// blocking is the share of packets that find the socket full for a while.
	blocking float64
	// intercept sees each packet that is sent, and loses it by returning false.
	intercept func(from *host, h *wire.Header, payload []byte) bool
	corrupted int

	// carry, if set, takes each packet across the network instead of the plain delay.
	carry func(d datagram)
	// step, if set, is the program: it runs whenever packets have arrived.
	step func()
	// timerGrain makes hosts that no packet wakes run their timers late.
	timerGrain time.Duration
	// frozen makes a check of a socket take no time, as under testing/synctest.
	frozen bool
}

type datagram struct {
	at       time.Duration
	from, to netip.AddrPort
	bytes    []byte
	class    uint8
	event    func() // stands in for a packet that is not RoCE
}

// host stands for a lane and its link, with one PD, CQ and region.
type host struct {
	*Engine
	net          *network
	addr         netip.AddrPort
	out          []datagram // what the link holds until it is flushed
	blockedUntil time.Duration
	backlog      func(to netip.AddrPort) (queued, size int) // nil if no peer is on its host
	pd           *queue.PD
	cq           *queue.CQPart
	mem          []byte
	region       *queue.Region
	events       []driver.EventType
	transports   map[*QP]driver.Transport
}

const (
	hostBase  = 0x10000
	latency   = 10 * time.Microsecond
	allRights = driver.LocalWrite | driver.RemoteAccess | driver.WindowBind
)

func newNetwork(t require.TestingT, seed uint64) *network {
	return &network{t: t, random: rand.New(rand.NewPCG(seed, 0))}
}

func (n *network) newHost(memory int) *host {
	h := &host{net: n, pd: new(queue.PD), mem: make([]byte, memory), transports: map[*QP]driver.Transport{}}
	h.addr = netip.AddrPortFrom(netip.AddrFrom16([16]byte{0: 0x20, 1: 1, 2: 0xd, 3: 0xb8, 15: byte(len(n.hosts) + 1)}), wire.Port)
	shared := new(queue.Shared)
	shared.SetMTU(driver.MTU4096)
	h.Engine = New(Config{
		Group:  &queue.Group{Shared: shared},
		Timers: &timer.Set{Clock: func() time.Duration { return n.now }},
		Link:   h, Slot: len(n.hosts), Budget: 256 << 10, Management: func(*wire.Packet) {},
	})
	for i := 0; i < memory; i += 8 {
		binary.LittleEndian.PutUint64(h.mem[i:], n.random.Uint64())
	}
	h.region = h.register(h.mem)
	h.cq = h.newCQ()
	n.hosts = append(n.hosts, h)
	return h
}

func (h *host) raise(event driver.EventType) { h.events = append(h.events, event) }

func (h *host) register(mem []byte) *queue.Region {
	region := new(queue.Region)
	h.Group.Register(region, h.pd, mem, hostBase, allRights)
	return region
}

func (h *host) newCQ() *queue.CQPart { return (&queue.CQ{Raise: h.raise}).NewPart(1024) }

func (h *host) counters() driver.Counters {
	sum := driver.Counters{}
	h.AddCounters(sum)
	h.Group.Count.AddTo(sum)
	return sum
}

func (h *host) Send(route *wire.Route, header *wire.Header, payload []byte) (ok bool) {
	defer dma.Recover(debug.SetPanicOnFault(true))
	var flow wire.Flow
	flow.Set(h.addr, route.To)
	b := make([]byte, header.Len(len(payload))+wire.ICRCLen)
	flow.Build(b, header, payload, 0)
	h.out = append(h.out, datagram{from: h.addr, to: route.To, bytes: b, class: route.TrafficClass})
	if n := h.net; n.blocking > 0 && !h.Blocked() && n.random.Float64() < n.blocking {
		h.blockedUntil = n.now + time.Duration(n.random.Int64N(int64(100*latency)))
	}
	return true
}

func (h *host) Blocked() bool { return h.net.now < h.blockedUntil }

func (h *host) Backlog(to netip.AddrPort) (queued, size int) {
	if h.backlog == nil {
		return 0, 0
	}
	if !h.net.frozen {
		h.net.now += checkCost
	}
	return h.backlog(to)
}

func (h *host) sge(offset, length int) driver.SGE {
	return driver.SGE{Addr: hostBase + uint64(offset), Length: uint32(length), LKey: h.region.Key()}
}

func (h *host) newQP(kind driver.QPType) *QP {
	rules, err := kind.Transport()
	require.NoError(h.net.t, err)
	service := map[driver.QPType]wire.Service{driver.RC: wire.RC, driver.UC: wire.UC, driver.UD: wire.UD}[kind]
	return h.qpOf(queue.QPConfig{Transport: rules, Service: service, PD: h.pd, SendCQ: h.cq, RecvCQ: h.cq})
}

func (h *host) qpOf(config queue.QPConfig) *QP {
	config.Cap = driver.QPCap{SendDepth: 128, RecvDepth: 128, SendSGE: 4, RecvSGE: 4, Inline: 512}
	config.Raise = h.raise
	queues, err := h.Group.NewQP(config)
	require.NoError(h.net.t, err)
	q := h.Add(queues)
	q.Stop = q.End
	h.transports[q] = config.Transport
	return q
}

func destroy(q *QP) {
	q.Reset()
	q.Remove()
}

func usualAttr() driver.QPAttr {
	return driver.QPAttr{
		Port: 1, Access: driver.RemoteAccess, MTU: driver.MTU1024, Timeout: 14, Retries: 7, RNRRetries: 7, RNRTimer: 12,
		InitiatorDepth: 4, ResponderResources: 4, SendPSN: 100, RecvPSN: 100,
	}
}

// defaultAttr is what QP.Connect sets for this device.
func defaultAttr() driver.QPAttr {
	attr := usualAttr()
	attr.Timeout = 20
	attr.InitiatorDepth = 16
	attr.ResponderResources = 16
	return attr
}

func (h *host) start(q *QP, to netip.AddrPort, qpn uint32, attr driver.QPAttr) {
	attr.RemoteQPN = qpn
	for attr.State = driver.StateInit; attr.State <= driver.StateRTS; attr.State++ {
		mask, _, _ := h.transports[q].Transition(attr.State-1, attr.State)
		require.NoError(h.net.t, q.Modify(&attr, mask|driver.AttrState))
		if mask&driver.AttrPath != 0 {
			q.SetRoute(wire.Route{To: to})
		}
	}
}

func connect(a, b *host, qa, qb *QP, attr driver.QPAttr) {
	a.start(qa, b.addr, qb.Num, attr)
	b.start(qb, a.addr, qa.Num, attr)
}

// pair is the usual scene: two hosts, with a connected QP each.
type pair struct {
	*network
	a, b   *host
	qa, qb *QP
}

func newPair(t require.TestingT, seed uint64, kind driver.QPType, memory int, attr driver.QPAttr) *pair {
	p := &pair{network: newNetwork(t, seed)}
	p.a, p.b = p.newHost(memory), p.newHost(memory)
	p.qa, p.qb = p.a.newQP(kind), p.b.newQP(kind)
	connect(p.a, p.b, p.qa, p.qb, attr)
	return p
}

func (n *network) send(q *QP, wrs ...driver.SendWR) {
	_, err := q.PostSend(wrs)
	require.NoError(n.t, err)
	q.Send()
}

func (n *network) receive(q *QP, id uint64, sgl ...driver.SGE) {
	_, err := q.PostRecv([]driver.RecvWR{{ID: id, SGL: sgl}})
	require.NoError(n.t, err)
}

func completions(cq *queue.CQPart) []driver.WC {
	wcs := make([]driver.WC, cq.Len())
	return wcs[:cq.Poll(wcs)]
}

func statuses(cq *queue.CQPart) (list []driver.Status) {
	for _, wc := range completions(cq) {
		list = append(list, wc.Status)
	}
	return list
}

// launch puts what a host has sent on the wire.
func (n *network) launch(h *host) {
	for _, d := range h.out {
		var header wire.Header
		payload, err := header.Decode(d.bytes[:len(d.bytes)-wire.ICRCLen])
		if err != nil {
			require.NoError(n.t, err, "we sent a malformed packet")
		}
		if n.intercept != nil && !n.intercept(h, &header, payload) || n.random.Float64() < n.loss {
			continue
		}
		n.fly(d)
		if n.random.Float64() < n.duplication {
			n.fly(d)
		}
	}
	h.out = nil
}

func (n *network) fly(d datagram) {
	if n.carry != nil {
		n.carry(d)
		return
	}
	d.at, d.bytes = n.now+latency, bytes.Clone(d.bytes)
	if n.random.Float64() < n.reordering {
		d.at += time.Duration(n.random.Int64N(int64(100 * latency)))
	}
	if n.random.Float64() < n.corruption {
		d.bytes[n.random.IntN(len(d.bytes))] ^= byte(1 + n.random.IntN(255))
	}
	n.schedule(d)
}

func (n *network) schedule(d datagram) {
	at, _ := slices.BinarySearchFunc(n.flying, d.at+1, func(d datagram, t time.Duration) int { return cmp.Compare(d.at, t) })
	n.flying = slices.Insert(n.flying, at, d)
}

func (n *network) deliver(d datagram) {
	if d.event != nil {
		d.event()
		return
	}
	var flow wire.Flow
	flow.Set(d.from, d.to)
	if _, ok := flow.Verify(d.bytes, 0); !ok {
		n.corrupted++
		return
	}
	for _, h := range n.hosts {
		if h.addr == d.to {
			h.injectWithClass(d.from, d.class, d.bytes[:len(d.bytes)-wire.ICRCLen])
		}
	}
}

// inject hands the engine a packet that has no ICRC, if it parses.
func (h *host) inject(from netip.AddrPort, raw []byte) { h.injectWithClass(from, 0, raw) }

func (h *host) injectWithClass(from netip.AddrPort, class uint8, raw []byte) {
	p := wire.Packet{Envelope: wire.Envelope{From: from, To: h.addr, TrafficClass: class}}
	if payload, err := p.Decode(raw); err == nil {
		p.Payload = payload
		h.Receive(&p)
	}
}

// work does what a lane does, and returns when it next has to.
func (h *host) work() time.Duration {
	h.Timers.Expire(h.net.now)
	h.Run()
	for h.Ready() && !h.Blocked() {
		h.Run()
	}
	if h.Blocked() {
		return min(h.Timers.Deadline(), h.blockedUntil)
	}
	h.net.launch(h)
	return h.Timers.Deadline()
}

// run lets that much time pass, or less if nothing is left to happen.
func (n *network) run(limit time.Duration) {
	for end := n.now + limit; ; {
		next := timer.Never
		for _, h := range n.hosts {
			next = min(next, h.work())
		}
		if next != timer.Never {
			next += n.timerGrain
		}
		if len(n.flying) > 0 {
			next = min(next, n.flying[0].at)
		}
		if next == timer.Never {
			return
		}
		n.now = max(n.now, min(next, end)) // a host's work may have taken time
		if next > end {
			return
		}
		for len(n.flying) > 0 && n.flying[0].at <= n.now {
			d := n.flying[0]
			n.flying = n.flying[1:]
			n.deliver(d)
		}
		if n.step != nil {
			n.step()
		}
	}
}

func (n *network) settle() { n.run(time.Minute) }
