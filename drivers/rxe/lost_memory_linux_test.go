package rxe_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs"
)

// An adapter has pinned a region's pages, and this device cannot. So when they
// go away after Register, a request that touches them fails, and nothing else does.

// part is the part that the lost memory has in a request.
type part int

const (
	asLocalBuffer part = iota
	asRemoteBuffer
	asWindow
	asReceiveBuffer
)

type lostUse struct {
	name string
	kind verbs.QPType
	op   verbs.Opcode
	part part
}

var lostUses = []lostUse{
	{"target of a write", verbs.RC, verbs.OpWrite, asRemoteBuffer},
	{"target of a write with immediate", verbs.RC, verbs.OpWriteImm, asRemoteBuffer},
	{"target of a UC write with immediate", verbs.UC, verbs.OpWriteImm, asRemoteBuffer},
	{"target of a read", verbs.RC, verbs.OpRead, asRemoteBuffer},
	{"target of a fetch-and-add", verbs.RC, verbs.OpFetchAdd, asRemoteBuffer},
	{"target of a compare-and-swap", verbs.RC, verbs.OpCompareSwap, asRemoteBuffer},
	{"window of a write", verbs.RC, verbs.OpWrite, asWindow},
	{"window of a read", verbs.RC, verbs.OpRead, asWindow},
	{"window of a fetch-and-add", verbs.RC, verbs.OpFetchAdd, asWindow},
	{"RC receive", verbs.RC, verbs.OpSend, asReceiveBuffer},
	{"UC receive", verbs.UC, verbs.OpSend, asReceiveBuffer},
	{"UD receive", verbs.UD, verbs.OpSend, asReceiveBuffer},
	{"source of an RC send", verbs.RC, verbs.OpSend, asLocalBuffer},
	{"source of a UC send", verbs.UC, verbs.OpSend, asLocalBuffer},
	{"source of a UD send", verbs.UD, verbs.OpSend, asLocalBuffer},
	{"source of a write", verbs.RC, verbs.OpWrite, asLocalBuffer},
	{"destination of a read", verbs.RC, verbs.OpRead, asLocalBuffer},
	{"destination of a fetch-and-add", verbs.RC, verbs.OpFetchAdd, asLocalBuffer},
}

func isAtomic(op verbs.Opcode) bool { return op == verbs.OpFetchAdd || op == verbs.OpCompareSwap }

// remoteFailures are the statuses that can tell of memory which the peer has lost.
var remoteFailures = []verbs.Status{verbs.StatusRemoteAccess, verbs.StatusRemoteOperation}

// writes reports whether the request stores to the lost memory.
func (u lostUse) writes() bool {
	if u.part == asLocalBuffer {
		return u.op == verbs.OpRead || isAtomic(u.op)
	}
	return u.op != verbs.OpRead
}

// sizes are those of requests that end with the mapping. Only the last page is
// lost, so the longest fails after most of it has gone well.
func (u lostUse) sizes() []int {
	switch {
	case isAtomic(u.op):
		return []int{8}
	case u.kind == verbs.UD:
		return []int{8, 2000}
	}
	return []int{8, 2000, 200_000}
}

// lostOutcome has the status of the request and, if one was posted, of the receive.
type lostOutcome struct{ request, receive verbs.Status }

func (u lostUse) play(t *testing.T, options string, a, b *host, harm harm, size int) (got lostOutcome) {
	l := newLink(t, options, a, b, verbs.QPConfig{Type: u.kind})
	defer l.a.Close()
	defer l.b.Close()
	m := newMapping(t)
	owner := b
	if u.part == asLocalBuffer {
		owner = a
	}
	mr := must(owner.pd.Register(m.mem, everyRight|verbs.WindowBind))
	defer mr.Close()

	offset := mappingSize - size
	wr := verbs.SendWR{Op: u.op, SGL: sgl(a.mr, 0, size), Remote: b.mr.Remote(), Operand: 1}
	receive := b.mr.SGE()
	switch u.part {
	case asLocalBuffer:
		wr.SGL = sgl(mr, offset, size)
	case asRemoteBuffer:
		wr.Remote = mr.Remote().Slice(offset, size)
	case asWindow:
		window := must(b.pd.AllocMW(verbs.MWType1))
		defer window.Close()
		bind := verbs.Bind{Window: window, Region: mr, Offset: offset, Length: size, Access: verbs.RemoteAccess}
		post(t, l.b, verbs.SendWR{Op: verbs.OpBindMW, Bind: &bind})
		succeeded(t, await(t, l.b.SendCQ()))
		wr.Remote = window.Remote()
	case asReceiveBuffer:
		receive = mr.Slice(offset-verbs.GRHLen, size+verbs.GRHLen)
	}
	if consumesReceive(u.op) {
		expect(t, l.b, receive)
	}

	require.NoError(t, harm.apply(m, lastPage()))
	l.post(t, wr)
	got.request = await(t, l.a.SendCQ()).Status
	if !consumesReceive(u.op) {
		return got
	}
	if u.part != asReceiveBuffer {
		// Nothing need tell the receiver of this request, so flush its receive.
		// By the end of another link's round trip, it has seen the packets.
		checkStillWorks(t, options, a, b)
		require.NoError(t, l.b.Drain(limited(t)))
	}
	got.receive = await(t, l.b.RecvCQ()).Status
	return got
}

func (u lostUse) check(t *testing.T, got lostOutcome) {
	switch {
	case u.part == asLocalBuffer:
		assert.Equal(t, verbs.StatusLocalProtection, got.request)
	case u.kind != verbs.RC:
		assert.Equal(t, verbs.StatusSuccess, got.request, "an unreliable sender learns nothing")
	case u.part == asReceiveBuffer:
		assert.Equal(t, verbs.StatusRemoteOperation, got.request)
	default:
		assert.Contains(t, remoteFailures, got.request)
	}
	if u.part == asReceiveBuffer {
		assert.Equal(t, verbs.StatusLocalProtection, got.receive)
	} else if consumesReceive(u.op) {
		assert.NotEqual(t, verbs.StatusSuccess, got.receive, "a message that was not whole was received")
	}
}

// checkStillWorks shows that a fault has left no lock held, and no ring stuck.
func checkStillWorks(t *testing.T, options string, a, b *host) {
	l := join(t, options, a.newQP(verbs.QPConfig{}), b.newQP(verbs.QPConfig{}))
	defer l.a.Close()
	defer l.b.Close()
	l.post(t, verbs.SendWR{Op: verbs.OpWrite, SGL: sgl(a.mr, 0, 100), Remote: b.mr.Remote()})
	succeeded(t, await(t, a.cq))
}

func TestLostMemoryFailsOnlyTheRequest(t *testing.T) {
	for _, u := range lostUses {
		t.Run(u.name, func(t *testing.T) {
			onUDP := map[string]lostOutcome{}
			onBothPaths(t, func(t *testing.T, options string) {
				a, b := newHost(t, options, mappingSize), newHost(t, options, mappingSize)
				bystander := newLink(t, options, a, b, verbs.QPConfig{})
				for _, harm := range harms {
					if harm.readable && !u.writes() {
						continue
					}
					for _, size := range u.sizes() {
						name := fmt.Sprintf("%s/%d", harm.name, size)
						t.Run(name, func(t *testing.T) {
							got := u.play(t, options, a, b, harm, size)
							u.check(t, got)
							if want, ok := onUDP[name]; ok {
								assert.Equal(t, want, got, "the paths differ")
							}
							onUDP[name] = got
							bystander.post(t, verbs.SendWR{Op: verbs.OpRead, SGL: sgl(a.mr, 0, size), Remote: b.mr.Remote()})
							succeeded(t, await(t, bystander.a.SendCQ()))
						})
					}
				}
			})
		})
	}
}

// While nobody polls, the fault happens on one of the device's own goroutines.
func TestIdleProcessSurvivesARequestForLostMemory(t *testing.T) {
	onBothPaths(t, func(t *testing.T, options string) {
		h, far := newHost(t, options, 4096), actorProcess(t).open(options)
		for _, harm := range harms {
			for _, op := range []verbs.Opcode{verbs.OpWrite, verbs.OpRead, verbs.OpFetchAdd, verbs.OpSend} {
				if harm.readable && op == verbs.OpRead {
					continue
				}
				t.Run(harm.name+"/"+op.String(), func(t *testing.T) {
					far := *far
					far.t = t
					m := newMapping(t)
					mr := must(h.pd.Register(m.mem, everyRight))
					defer mr.Close()
					qp := h.loneQP(verbs.QPConfig{})
					defer qp.Close()
					work := Work{QPN: far.join(qp), Op: op, Length: mappingSize, Remote: mr.Remote()}
					if isAtomic(op) {
						work.Length = 8
						work.Remote = mr.Remote().Slice(lastPage(), 8)
					}
					expect(t, qp, mr.SGE())
					require.NoError(t, harm.apply(m, lastPage()))
					assert.Contains(t, remoteFailures, ask[verbs.WC](&far, "Do", work).Status)
					assert.NotEqual(t, verbs.StatusSuccess, await(t, qp.RecvCQ()).Status)
				})
			}
		}
	})
}
