package roce

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/drivers/rxe/internal/queue"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

// harms are the ways in which a program can take memory from under its region.
var harms = map[string]func(file *os.File, mem []byte) error{
	"protected": func(_ *os.File, mem []byte) error { return unix.Mprotect(mem, unix.PROT_NONE) },
	"truncated": func(file *os.File, _ []byte) error { return file.Truncate(0) },
}

func readOnly(_ *os.File, mem []byte) error { return unix.Mprotect(mem, unix.PROT_READ) }

// harmedRegion registers a mapped file, and then harms it.
func (h *host) harmedRegion(t *testing.T, harm func(*os.File, []byte) error) *queue.Region {
	const size = 8192
	file, err := os.Create(filepath.Join(t.TempDir(), "memory"))
	require.NoError(t, err)
	defer file.Close()
	require.NoError(t, file.Truncate(size))
	mem, err := unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, unix.Munmap(mem)) })
	region := h.register(mem)
	require.NoError(t, harm(file, mem))
	return region
}

// eachFault runs a scene for each opcode and harm, and for each way of copying: short,
// wide, and from several SGEs. The scene says which host's memory is harmed.
func eachFault(t *testing.T, harmsRequester bool, check func(t *testing.T, p *pair, op driver.Opcode)) {
	attr := usualAttr()
	attr.MTU = driver.MTU4096
	run := func(name string, harm func(*os.File, []byte) error, op driver.Opcode, lengths ...int) {
		t.Run(fmt.Sprint(op, " ", name, " ", lengths), func(t *testing.T) {
			p := newPair(t, 1, driver.RC, 8192, attr)
			victim := p.b
			if harmsRequester {
				victim = p.a
			}
			victim.region = victim.harmedRegion(t, harm)
			wr := driver.SendWR{Op: op, Flags: signaled, RemoteAddr: hostBase, RKey: p.b.region.Key(), Operand: 1}
			for _, length := range lengths {
				wr.SGL = append(wr.SGL, p.a.sge(0, length))
			}
			p.receive(p.qb, 1, p.b.sge(0, 8192))
			p.send(p.qa, wr)
			p.settle()
			assert.Equal(t, driver.StateError, p.qa.State)
			assert.Zero(t, p.qa.peer.flight)
			check(t, p, op)
		})
	}
	for _, op := range []driver.Opcode{
		driver.OpWrite, driver.OpWriteImm, driver.OpSend, driver.OpSendImm, driver.OpSendInv,
		driver.OpRead, driver.OpCompareSwap, driver.OpFetchAdd,
	} {
		isAtomic := op == driver.OpCompareSwap || op == driver.OpFetchAdd
		for name, harm := range harms {
			run(name, harm, op, 8)
			if !isAtomic {
				run(name, harm, op, 6000)
				run(name, harm, op, 100, 3000)
			}
		}
		if isAtomic || harmsRequester == (op == driver.OpRead) {
			run("read-only", readOnly, op, 8)
		}
	}
	if !harmsRequester {
		for name, harm := range harms {
			run(name, harm, driver.OpAtomicWrite)
		}
		run("read-only", readOnly, driver.OpAtomicWrite)
	}
}

func TestRequesterWhoseMemoryFaultsGetsAnErrorCompletion(t *testing.T) {
	eachFault(t, true, func(t *testing.T, p *pair, _ driver.Opcode) {
		assert.Equal(t, []driver.Status{driver.StatusLocalProtection}, statuses(p.a.cq))
		assert.Empty(t, completions(p.b.cq))
		assert.Equal(t, driver.StateRTS, p.qb.State)
		assert.Equal(t, p.b.counters()["rx_packets"], p.a.counters()["tx_packets"], "a packet that was not sent is not counted")
	})
}

func TestResponderWhoseMemoryFaultsRefusesTheRequest(t *testing.T) {
	eachFault(t, false, func(t *testing.T, p *pair, op driver.Opcode) {
		assert.Equal(t, driver.StateError, p.qb.State)
		if op == driver.OpSend || op == driver.OpSendImm || op == driver.OpSendInv {
			assert.Equal(t, []driver.Status{driver.StatusRemoteOperation}, statuses(p.a.cq))
			assert.Equal(t, []driver.Status{driver.StatusLocalProtection}, statuses(p.b.cq))
			return
		}
		assert.Equal(t, []driver.Status{driver.StatusRemoteAccess}, statuses(p.a.cq))
		assert.Equal(t, []driver.Status{driver.StatusFlushed}, statuses(p.b.cq))
		assert.Equal(t, []driver.EventType{driver.EventQPAccessError}, p.b.events)
	})
}

func TestUnreliableQPWhoseMemoryFaults(t *testing.T) {
	for _, kind := range []driver.QPType{driver.UC, driver.UD} {
		exchange := func(p *pair) {
			p.receive(p.qb, 1, p.b.sge(0, 4096))
			p.send(p.qa, driver.SendWR{
				Op: driver.OpSend, Flags: signaled, SGL: []driver.SGE{p.a.sge(0, 512)},
				AH: &queue.AH{PD: p.a.pd, Route: wire.Route{To: p.b.addr}}, RemoteQPN: p.qb.Num,
			})
			p.settle()
		}
		for name, harm := range harms {
			t.Run(fmt.Sprint(kind, " sender ", name), func(t *testing.T) {
				p := newPair(t, 1, kind, 4096, usualAttr())
				p.a.region = p.a.harmedRegion(t, harm)
				exchange(p)
				assert.Equal(t, []driver.Status{driver.StatusLocalProtection}, statuses(p.a.cq))
				assert.Equal(t, driver.StateSQE, p.qa.State)
				assert.Empty(t, completions(p.b.cq))
			})
			t.Run(fmt.Sprint(kind, " receiver ", name), func(t *testing.T) {
				p := newPair(t, 1, kind, 4096, usualAttr())
				p.b.region = p.b.harmedRegion(t, harm)
				exchange(p)
				assert.Equal(t, []driver.Status{driver.StatusLocalProtection}, statuses(p.b.cq))
				assert.Equal(t, driver.StateError, p.qb.State)
			})
		}
	}
}

func TestUCWriteThatFaultsLeavesItsReceiveForTheNextMessage(t *testing.T) {
	p := newPair(t, 1, driver.UC, 4096, usualAttr())
	p.receive(p.qb, 1, p.b.sge(0, 512))
	write := p.write(8)
	write.Op = driver.OpWriteImm
	write.RKey = p.b.harmedRegion(t, readOnly).Key()
	p.send(p.qa, write)
	p.settle()
	require.EqualValues(t, 1, p.b.counters()["drop_unreliable"])

	for range p.qb.Attr.Cap.RecvDepth { // the last takes the slot of the first
		p.receive(p.qb, 2, p.b.sge(1024, 512))
	}
	p.send(p.qa, driver.SendWR{Op: driver.OpSend, SGL: []driver.SGE{p.a.sge(0, 512)}})
	p.settle()
	assert.Equal(t, []driver.WC{{ID: 1, Op: driver.WCRecv, Len: 512, QPN: p.qb.Num}}, completions(p.b.cq))
	assert.Equal(t, p.a.mem[:512], p.b.mem[:512])
}
