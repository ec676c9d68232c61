//go:build linux && (amd64 || arm64)

package model_test

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/drivers/mlx/internal/command"
	"github.com/verbena/verbena/drivers/mlx/internal/model"
	_ "github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/drivers/uverbs"
	"github.com/verbena/verbena/drivers/uverbs/mmio"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/internal/rig/fakekernel"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs/driver"
)

// Passing on a model means little unless wrong programs fail on it. These tests
// are such programs.

// faults keeps what the model would fail a test with.
type faults struct {
	testing.TB
	mu   sync.Mutex
	list []string
}

func (f *faults) Errorf(format string, args ...any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.list = append(f.list, fmt.Sprintf(format, args...))
}

// rerun runs the test on a model, and returns the faults that it found.
func rerun(t *testing.T) string {
	backend, err := registry.Open(t.Context(), "rxe:")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, backend.Close()) })
	found := &faults{TB: t}
	model.New(found, model.Config{Backend: backend, Mode: model.Script}).Rerun()
	return strings.Join(found.list, "\n")
}

var goodContext = command.Context{TotalNumBfregs: 16, MaxCQEVersion: 1, LibCaps: command.LibCapDynamicUAR}

// withContext calls use with a context that has not been created yet.
func withContext(t *testing.T, use func(*uverbs.Context)) {
	bare := uverbs.Driver{
		Name: "bare", Verbs: iface.V(1, 0), ID: 1, MinABI: 1, MaxABI: 1, Match: func(uverbs.Device) bool { return true },
		Open: func(c *uverbs.Context) (uverbs.Hooks, error) {
			use(c)
			return uverbs.Hooks{Describe: func(*driver.DeviceAttr) {}}, nil
		},
	}
	device, err := bare.Registration().Open(t.Context(), "")
	require.NoError(t, err)
	require.NoError(t, device.Close())
}

func run(c *uverbs.Context, cmd abi.Cmd, in, out []byte, u uverbs.UData) error {
	return c.NewCommand(uint32(cmd), in, out, u).Run()
}

// program has made one of everything that a QP needs, by bare commands.
type program struct {
	*uverbs.Context
	mem, uar, otherUAR []byte
	pd, cq             uint32
	cqRequest          command.CQ
	qpRequest          command.QP
}

func newProgram(t *testing.T, c *uverbs.Context) *program {
	require.NoError(t, c.Create(uverbs.UData{In: abi.Bytes(&goodContext), Out: make([]byte, 72)}))
	p := &program{Context: c}
	var err error
	p.mem, err = c.Alloc(1 << 16)
	require.NoError(t, err)
	var number uint32
	for _, page := range []*[]byte{&p.otherUAR, &p.uar} {
		var offset uint64
		var length uint32
		require.NoError(t, c.NewCall(command.ObjectUAR, command.MethodAllocUAR).
			Object(command.AttrUARHandle, 0).Uint64(command.AttrUARType, command.UARBlueFlame).
			Out(command.AttrUARMmapOffset, abi.Bytes(&offset)).Out(command.AttrUARMmapLength, abi.Bytes(&length)).
			Out(command.AttrUARPageID, abi.Bytes(&number)).Run())
		*page, err = c.Map(offset, int(length), uverbs.Write)
		require.NoError(t, err)
	}
	addr := uverbs.Addr(p.mem)
	p.cqRequest = command.CQ{BufAddr: addr + 0x4000, DBAddr: addr + 0x8040, CQESize: 64, Flags: command.CQFlagUARPageIndex, UARPageIndex: uint16(number)}
	p.qpRequest = command.QP{BufAddr: addr, DBAddr: addr + 0x8000, SQWQECount: 4, Flags: command.QPFlagUARPageIndex, BfregIndex: number}
	require.NoError(t, run(c, abi.CmdAllocPD, abi.Bytes(&abi.AllocPD{}), abi.Bytes(&p.pd), uverbs.UData{Out: make([]byte, 4)}))
	require.NoError(t, p.createCQ(abi.Bytes(&p.cqRequest)))
	return p
}

func (p *program) createCQ(in []byte) error {
	var resp abi.CreateCQResp
	err := run(p.Context, abi.CmdCreateCQ, abi.Bytes(&abi.CreateCQ{CQE: 7, CompChannel: -1}), abi.Bytes(&resp), uverbs.UData{In: in, Out: make([]byte, 8)})
	if err == nil {
		p.cq = resp.CQHandle
	}
	return err
}

func (p *program) createQP(in []byte) (resp abi.CreateQPResp, err error) {
	request := abi.CreateQP{PDHandle: p.pd, SendCQHandle: p.cq, RecvCQHandle: p.cq, QPType: abi.QPTRC, MaxSendWR: 1, MaxSendSGE: 1}
	err = run(p.Context, abi.CmdCreateQP, abi.Bytes(&request), abi.Bytes(&resp), uverbs.UData{In: in, Out: make([]byte, 40)})
	return resp, err
}

// changed returns the bytes of a request, with others from an offset on.
func changed[T any](request T, offset int, with ...byte) []byte {
	b := slices.Clone(abi.Bytes(&request))
	copy(b[offset:], with)
	return b
}

func TestItRefusesWhatTheKernelDoes(t *testing.T) {
	if !fakekernel.Inside() {
		require.Empty(t, rerun(t))
		return
	}
	type refusal struct {
		what string
		want unix.Errno
		got  error
	}
	withContext(t, func(c *uverbs.Context) {
		context := func(in []byte) error { return c.Create(uverbs.UData{In: in, Out: make([]byte, 72)}) }
		refusals := []refusal{
			{"context: short", unix.EINVAL, context(make([]byte, 12))},
			{"context: flags", unix.EOPNOTSUPP, context(changed(goodContext, 8, 2))},
			{"context: comp_mask", unix.EOPNOTSUPP, context(changed(goodContext, 12, 1))},
			{"context: reserved", unix.EOPNOTSUPP, context(changed(goodContext, 23, 1))},
			{"context: low-latency registers", unix.EINVAL, context(changed(goodContext, 4, 16))},
		}
		p := newProgram(t, c)
		send := func(cmd abi.Cmd, in []byte, out int, u uverbs.UData) error {
			return run(c, cmd, in, make([]byte, out), u)
		}
		qp := func(in []byte) error {
			_, err := p.createQP(in)
			return err
		}
		goodSRQ := command.SRQ{BufAddr: p.qpRequest.BufAddr, DBAddr: p.qpRequest.DBAddr}
		srq := func(depth, sges uint32, in []byte) error {
			return send(abi.CmdCreateSRQ, abi.Bytes(&abi.CreateSRQ{PDHandle: p.pd, MaxWR: depth, MaxSGE: sges}), 16, uverbs.UData{In: in})
		}
		resize := func(in []byte) error {
			return send(abi.CmdResizeCQ, abi.Bytes(&abi.ResizeCQ{CQHandle: p.cq, CQE: 15}), 8, uverbs.UData{In: in})
		}
		goodResize := command.ResizeCQ{BufAddr: p.cqRequest.BufAddr, CQESize: 64}
		ah := func(attr abi.AHAttr, out int) error {
			return send(abi.CmdCreateAH, abi.Bytes(&abi.CreateAH{PDHandle: p.pd, Attr: attr}), 4, uverbs.UData{Out: make([]byte, out)})
		}
		made, err := p.createQP(abi.Bytes(&p.qpRequest))
		require.NoError(t, err)
		require.NoError(t, srq(7, 1, abi.Bytes(&goodSRQ)))
		_, mapErr := c.Map(0, 4096, uverbs.Write)
		unmapped := make([]byte, 8)
		unmapped[1] = 0x10

		for _, r := range append(refusals, []refusal{
			{"a static UAR", unix.EINVAL, mapErr},
			{"UAR: no attributes", unix.EINVAL, c.NewCall(command.ObjectUAR, command.MethodAllocUAR).Run()},
			{"PD: no room to answer", unix.EFAULT, send(abi.CmdAllocPD, abi.Bytes(&abi.AllocPD{}), 4, uverbs.UData{})},
			{"MW: comp_mask", unix.EOPNOTSUPP, send(abi.CmdAllocMW, abi.Bytes(&abi.AllocMW{PDHandle: p.pd, MWType: 1}), 8, uverbs.UData{In: []byte{1}})},
			{"AH: no GRH", unix.EINVAL, ah(abi.AHAttr{PortNum: 1}, 16)},
			{"AH: no room for the MAC", unix.EINVAL, ah(abi.AHAttr{PortNum: 1, IsGlobal: 1}, 8)},

			{"CQ: short", unix.EINVAL, p.createCQ(abi.Bytes(&p.cqRequest)[:20])},
			{"CQ: entry size", unix.EINVAL, p.createCQ(changed(p.cqRequest, 16, 32))},
			{"CQ: compression", unix.EOPNOTSUPP, p.createCQ(changed(p.cqRequest, 20, 1))},
			{"CQ: no UAR", unix.EINVAL, p.createCQ(changed(p.cqRequest, 22, 0))},
			{"CQ: flags", unix.EINVAL, p.createCQ(changed(p.cqRequest, 22, 0x0a))},
			{"CQ: reserved", unix.EINVAL, p.createCQ(changed(p.cqRequest, 31, 1))},
			{"CQ: ring unmapped", unix.EFAULT, p.createCQ(changed(p.cqRequest, 0, unmapped...))},
			{"CQ: ring misaligned", unix.EINVAL, p.createCQ(changed(p.cqRequest, 0, 8))},
			{"CQ: record unmapped", unix.EFAULT, p.createCQ(changed(p.cqRequest, 8, unmapped...))},
			{"resize: reserved", unix.EINVAL, resize(changed(goodResize, 10, 1))},

			{"SRQ: depth", unix.EINVAL, srq(1<<15, 1, abi.Bytes(&goodSRQ))},
			{"SRQ: SGEs", unix.EINVAL, srq(7, 33, abi.Bytes(&goodSRQ))},
			{"SRQ: reserved", unix.EINVAL, srq(7, 1, changed(goodSRQ, 20, 1))},

			{"QP: short", unix.EINVAL, qp(abi.Bytes(&p.qpRequest)[:40])},
			{"QP: blocks not a power of two", unix.EINVAL, qp(changed(p.qpRequest, 16, 3))},
			{"QP: too many blocks", unix.EINVAL, qp(changed(p.qpRequest, 16, 0, 0, 1))},
			{"QP: a receive ring without a depth", unix.EINVAL, qp(changed(p.qpRequest, 20, 4))},
			{"QP: flags", unix.EINVAL, qp(changed(p.qpRequest, 30, 1))},
			{"QP: no UAR", unix.EINVAL, qp(changed(p.qpRequest, 29, 0))},
			{"QP: no user index", unix.EINVAL, qp(changed(p.qpRequest, 32, 0xff, 0xff, 0xff))},
			{"QP: reserved", unix.EINVAL, qp(changed(p.qpRequest, 55, 1))},
			{"QP: SQD", unix.EINVAL, send(abi.CmdModifyQP, abi.Bytes(&abi.ModifyQP{QPHandle: made.QPHandle, AttrMask: 1, QPState: 4}), 0, uverbs.UData{})},
		}...) {
			require.ErrorIs(t, r.got, r.want, r.what)
		}
		require.NoError(t, resize(abi.Bytes(&goodResize)))
	})
}

// sender has a QP with a good WQE, a send of nothing, at the start of its ring.
type sender struct {
	*program
	record *uint32
}

func (s sender) ring(register []byte, blocks uint32) {
	mmio.Ring64(s.record, blocks<<24, (*uint64)(unsafe.Pointer(&register[0])), binary.NativeEndian.Uint64(s.mem))
}

func TestItFindsFaultWithWrongDoorbellsAndWQEs(t *testing.T) {
	for _, c := range []struct {
		want string
		run  func(s sender)
	}{
		{"", func(s sender) { s.ring(s.uar[0x800:], 1) }},
		{"is no doorbell", func(s sender) { mmio.Store32((*uint32)(unsafe.Pointer(&s.uar[0x800])), 1) }},
		{"names no QP", func(s sender) { s.ring(s.otherUAR[0x800:], 1) }},
		{"names no CQ", func(s sender) { s.ring(s.uar[0x20:], 1) }},
		{"out of turn", func(s sender) { s.ring(s.uar[0x900:], 1) }},
		{"is not of the last WQE", func(s sender) { s.ring(s.uar[0x800:], 0) }},
		{"blocks of the ring are in use", func(s sender) { s.ring(s.uar[0x800:], 5) }},
		{"does not continue", func(s sender) { s.ring(s.uar[0x800:], 1); s.ring(s.uar[0x808:], 1) }},
		{"starts no WQE", func(s sender) { s.mem[2] = 1; s.ring(s.uar[0x800:], 1) }},
		{"has an opcode", func(s sender) { s.mem[3] = 0x7f; s.ring(s.uar[0x800:], 1) }},
		{"number of segments", func(s sender) { s.mem[3] = 0x08; s.ring(s.uar[0x800:], 1) }},
		{"no edit of a window", func(s sender) { s.mem[3] = 0x25; s.ring(s.uar[0x800:], 1) }},
	} {
		t.Run("fault "+c.want, func(t *testing.T) {
			if !fakekernel.Inside() {
				found := rerun(t)
				require.Contains(t, found, c.want)
				require.Equal(t, c.want == "", found == "", found)
				return
			}
			withContext(t, func(context *uverbs.Context) {
				p := newProgram(t, context)
				qp, err := p.createQP(abi.Bytes(&p.qpRequest))
				require.NoError(t, err)
				binary.BigEndian.PutUint64(p.mem, 0x0a<<32|uint64(qp.QPN)<<8|1)
				c.run(sender{p, (*uint32)(unsafe.Pointer(&p.mem[0x8004]))})
			})
		})
	}
}
