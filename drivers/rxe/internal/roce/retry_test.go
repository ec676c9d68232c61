package roce

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/rxe/internal/queue"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

const signaled = driver.FlagSignaled

// record notes the packets that a host sends, and when, and loses those that lose says.
func (p *pair) record(of *host, lose func(h *wire.Header, times int) bool) (sent *[]wire.Header, at *[]time.Duration) {
	sent, at = new([]wire.Header), new([]time.Duration)
	times := map[wire.PSN]int{}
	p.intercept = func(from *host, h *wire.Header, _ []byte) bool {
		if from != of {
			return true
		}
		*sent, *at = append(*sent, *h), append(*at, p.now)
		times[h.PSN]++
		return lose == nil || !lose(h, times[h.PSN])
	}
	return sent, at
}

func (p *pair) write(size int) driver.SendWR {
	return driver.SendWR{Op: driver.OpWrite, Flags: signaled, SGL: []driver.SGE{p.a.sge(0, size)}, RemoteAddr: hostBase, RKey: p.b.region.Key()}
}

func TestRetriesAreCountedAndSpacedByTheTimeout(t *testing.T) {
	for retries := range uint8(8) {
		attr := usualAttr()
		attr.Retries, attr.Timeout = retries, 16
		p := newPair(t, 1, driver.RC, 4096, attr)
		_, at := p.record(p.a, func(*wire.Header, int) bool { return true })
		p.send(p.qa, p.write(8))
		p.settle()
		require.Len(t, *at, int(retries)+1)
		assert.Equal(t, time.Duration(retries)*driver.ACKTimeout(16), (*at)[retries])
		assert.Equal(t, []driver.Status{driver.StatusRetryExceeded}, statuses(p.a.cq))
		assert.Equal(t, driver.Failure{Status: driver.StatusRetryExceeded, PSN: 100, Retries: int(retries)}, p.qa.Failure())
	}
}

func TestTimeoutZeroWaitsForEverAndHoldsNoBudget(t *testing.T) {
	attr := usualAttr()
	attr.Timeout = 0
	p := newPair(t, 1, driver.RC, 4096, attr)
	sent, _ := p.record(p.a, func(*wire.Header, int) bool { return true })
	p.send(p.qa, p.write(8))
	p.settle()
	assert.Len(t, *sent, 1)
	assert.Empty(t, statuses(p.a.cq))
	assert.Zero(t, p.qa.peer.flight)
}

func TestLossAcrossThePSNWrapIsDeliveredOnceAndInOrder(t *testing.T) {
	for _, lost := range []wire.PSN{0xfffffe, 0xffffff, 0, 1} {
		attr := usualAttr()
		attr.SendPSN, attr.RecvPSN = 0xfffffe, 0xfffffe
		p := newPair(t, 1, driver.RC, 4096, attr)
		p.record(p.a, func(h *wire.Header, times int) bool { return h.PSN == lost && times == 1 })
		for i := range 5 {
			p.receive(p.qb, uint64(i))
		}
		for i := range 4 {
			p.send(p.qa, driver.SendWR{Op: driver.OpSendImm, Flags: signaled, Imm: uint32(i)})
		}
		p.settle()
		wcs := completions(p.b.cq)
		require.Len(t, wcs, 4)
		for i, wc := range wcs {
			assert.Equal(t, uint32(i), wc.Imm)
		}
		assert.Equal(t, make([]driver.Status, 4), statuses(p.a.cq))
	}
}

func TestRNRTimerCodeZeroIsTheLongest(t *testing.T) {
	attr := usualAttr()
	attr.RNRTimer, attr.RNRRetries = 0, 1
	p := newPair(t, 1, driver.RC, 4096, attr)
	_, at := p.record(p.a, nil)
	p.send(p.qa, driver.SendWR{Op: driver.OpSend})
	p.settle()
	require.Len(t, *at, 2)
	assert.Equal(t, 655360*time.Microsecond+2*latency, (*at)[1])
	assert.Equal(t, []driver.Status{driver.StatusRNRRetryExceeded}, statuses(p.a.cq))
	assert.EqualValues(t, 2, p.a.counters()["rnr_naks_received"])
	assert.EqualValues(t, 2, p.b.counters()["rnr_naks_sent"])
}

func TestEndlessRNRBacksOffAndStillDelivers(t *testing.T) {
	attr := usualAttr()
	attr.RNRTimer = 1 // 10 µs
	p := newPair(t, 1, driver.RC, 1<<20, attr)
	sent, _ := p.record(p.a, nil)
	p.send(p.qa, driver.SendWR{Op: driver.OpSend, Flags: signaled, SGL: []driver.SGE{p.a.sge(0, 16<<10)}})
	p.run(10 * time.Second)
	assert.Less(t, len(*sent), 400, "one packet for each try, and few tries")
	p.receive(p.qb, 1, p.b.sge(0, 16<<10))
	p.run(2 * queue.MaxRNRBackoff)
	assert.Equal(t, []driver.Status{driver.StatusSuccess}, statuses(p.a.cq))
}

func TestZeroByteWriteNeedsNoKeyAndTakesOnePSN(t *testing.T) {
	p := newPair(t, 1, driver.RC, 4096, usualAttr())
	sent, _ := p.record(p.a, nil)
	p.receive(p.qb, 1)
	p.send(p.qa, driver.SendWR{Op: driver.OpWrite, Flags: signaled}, driver.SendWR{Op: driver.OpSend, Flags: signaled})
	p.settle()
	assert.Equal(t, make([]driver.Status, 2), statuses(p.a.cq))
	require.Len(t, *sent, 2)
	assert.Equal(t, []wire.PSN{100, 101}, []wire.PSN{(*sent)[0].PSN, (*sent)[1].PSN})
}

func TestOneACKServesABatch(t *testing.T) {
	p := newPair(t, 1, driver.RC, 4096, usualAttr())
	acks, _ := p.record(p.b, nil)
	for range 50 {
		p.send(p.qa, p.write(8))
	}
	p.settle()
	assert.Len(t, statuses(p.a.cq), 50)
	assert.Len(t, *acks, 1)
}

func TestALostRetransmissionIsProbedForBeforeTheTimeout(t *testing.T) {
	p := newPair(t, 1, driver.RC, 1<<16, usualAttr())
	p.record(p.a, func(h *wire.Header, times int) bool { return h.PSN == 103 && times <= 2 })
	p.send(p.qa, p.write(16<<10))
	p.run(2 * time.Millisecond)
	assert.Equal(t, []driver.Status{driver.StatusSuccess}, statuses(p.a.cq))
	assert.Zero(t, p.a.count.timeouts)
}

func TestQPsShareTheirPeersBudgetAndAllFinish(t *testing.T) {
	const qps, size = 50, 256 << 10
	n := newNetwork(t, 1)
	a, b := n.newHost(size), n.newHost(size)
	peer := a.holdPeer(b.addr)
	n.intercept = func(*host, *wire.Header, []byte) bool {
		require.LessOrEqual(t, int(peer.flight), a.Budget+1024+packetCost)
		return true
	}
	for i := range qps {
		qa, qb := a.newQP(driver.RC), b.newQP(driver.RC)
		connect(a, b, qa, qb, usualAttr())
		require.Same(t, peer, qa.peer)
		if i < 3 {
			qb.Reset() // these never get an answer, and must not block the rest
		}
		n.send(qa, driver.SendWR{Op: driver.OpWrite, Flags: signaled, SGL: []driver.SGE{a.sge(0, size)}, RemoteAddr: hostBase, RKey: b.region.Key()})
	}
	n.run(4 * maxStall)
	assert.Equal(t, make([]driver.Status, qps-3), statuses(a.cq))
	n.settle()
	assert.Len(t, statuses(a.cq), 3)
	assert.Zero(t, peer.flight)
}

func TestALongReadIsAskedForInPieces(t *testing.T) {
	p := newPair(t, 1, driver.RC, 1<<20, usualAttr())
	sent, _ := p.record(p.a, nil)
	read := p.write(1 << 20)
	read.Op = driver.OpRead
	p.send(p.qa, read)
	p.settle()
	assert.Equal(t, []driver.Status{driver.StatusSuccess}, statuses(p.a.cq))
	assert.Equal(t, p.b.mem, p.a.mem)
	asked := 0
	for _, h := range *sent {
		assert.LessOrEqual(t, h.Length, uint32(readPiece*3/2))
		asked += int(h.Length)
	}
	assert.Equal(t, 1<<20, asked)
}

func TestUCDropsAMessageThatLacksAPacketAndReusesItsReceive(t *testing.T) {
	for lost := wire.PSN(100); lost < 103; lost++ {
		p := newPair(t, 1, driver.UC, 8192, usualAttr())
		p.record(p.a, func(h *wire.Header, _ int) bool { return h.PSN == lost })
		p.receive(p.qb, 1, p.b.sge(0, 4096))
		p.receive(p.qb, 2, p.b.sge(4096, 4096))
		p.send(p.qa, driver.SendWR{Op: driver.OpSend, SGL: []driver.SGE{p.a.sge(0, 3000)}}, driver.SendWR{Op: driver.OpSend, SGL: []driver.SGE{p.a.sge(3000, 2000)}})
		p.settle()
		assert.Equal(t, []driver.WC{{ID: 1, Op: driver.WCRecv, Len: 2000, QPN: p.qb.Num}}, completions(p.b.cq))
		assert.Equal(t, p.a.mem[3000:5000], p.b.mem[:2000])
	}
}

const longTimeoutCode = 17 // 537 ms

func TestLongTimeoutProbesWithoutUsingUpRetries(t *testing.T) {
	const lost = 5
	attr := defaultAttr()
	attr.Retries = 1
	p := newPair(t, 1, driver.RC, 4096, attr)
	_, at := p.record(p.a, func(_ *wire.Header, times int) bool { return times <= lost })
	p.send(p.qa, p.write(8))
	p.settle()
	assert.Equal(t, []driver.Status{driver.StatusSuccess}, statuses(p.a.cq))
	require.Len(t, *at, lost+1)
	for i, sentAt := range *at {
		assert.Equal(t, (1<<i-1)*(*at)[1], sentAt, "the intervals double")
	}
	assert.EqualValues(t, lost, p.a.count.probes)
	assert.Zero(t, p.a.count.timeouts)
}

func TestProbesDoNotChangeWhenALongTimeoutFails(t *testing.T) {
	for _, retries := range []uint8{0, 1, 7} {
		attr := usualAttr()
		attr.Timeout = longTimeoutCode
		attr.Retries = retries
		p := newPair(t, 1, driver.RC, 4096, attr)
		p.record(p.a, func(*wire.Header, int) bool { return true })
		p.send(p.qa, p.write(8))
		p.run(time.Duration(retries+1)*driver.ACKTimeout(longTimeoutCode) - 1)
		assert.Empty(t, statuses(p.a.cq))
		p.run(1)
		assert.Equal(t, []driver.Status{driver.StatusRetryExceeded}, statuses(p.a.cq))
		assert.Equal(t, int(retries), p.qa.Failure().Retries)
		assert.Equal(t, retries > 0, p.a.count.probes > 0, "only a QP that may retry probes")
	}
}

// The window that they share must not stretch the time that each has been given.
func TestManyQPsToADeadPeerFailInTime(t *testing.T) {
	const qps, size = 100, 256 << 10
	n := newNetwork(t, 1)
	a, b := n.newHost(size), n.newHost(size)
	n.loss = 1
	for range qps {
		qa := a.newQP(driver.RC)
		connect(a, b, qa, b.newQP(driver.RC), usualAttr())
		n.send(qa, driver.SendWR{Op: driver.OpWrite, SGL: []driver.SGE{a.sge(0, size)}})
	}
	timeout := driver.ACKTimeout(usualAttr().Timeout)
	n.run(8*timeout + maxStall)
	assert.Len(t, statuses(a.cq), qps)
	assert.Less(t, a.Group.Count.TxPackets, uint64(10*qps))
}

func TestQPsThatGetNoAnswerLeaveTheWindowToOneThatDoes(t *testing.T) {
	p := distantPair(t, ms)
	for range 100 {
		q := p.a.newQP(driver.RC)
		p.a.start(q, p.b.addr, 99, defaultAttr())
		p.send(q, p.write(256<<10))
	}
	p.run(3 * maxStall)
	for range 40 { // through the first of their timeouts
		p.send(p.qa, p.write(256<<10))
		p.run(20 * ms)
		require.Equal(t, []driver.Status{driver.StatusSuccess}, statuses(p.a.cq), "at %v", p.now)
		p.run(100 * ms)
	}
}
