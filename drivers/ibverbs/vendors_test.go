//go:build ibverbs && cgo && linux && (amd64 || arm64)

package ibverbs_test

// The real providers of a recent rdma-core, on the fake kernel. No model has their
// data path: each stub answers what its provider needs, and refuses what Linux refuses.

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	_ "github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/internal/rig/fakekernel"
	"github.com/verbena/verbena/internal/rig/rdmacore"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func patience(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	t.Cleanup(cancel)
	return ctx
}

// stub is a vendor's kernel driver.
type stub struct {
	id, abi  int
	modalias string // for a provider that does not go by the id
	// words are the driver's own answer to each command: 32 bits at each offset.
	words map[abi.Cmd]map[int]uint32
	// before may refuse a command, and after may change its answer.
	before func(*fakekernel.Command) error
	after  func(*fakekernel.Command)
}

func (s stub) command(c *fakekernel.Command, next func() error) error {
	if s.before != nil {
		if err := s.before(c); err != nil {
			return err
		}
	}
	for at, word := range s.words[c.Cmd] {
		if at+4 <= len(c.DriverOut) {
			binary.NativeEndian.PutUint32(c.DriverOut[at:], word)
		}
	}
	err := next()
	if err == nil && s.after != nil {
		s.after(c)
	}
	return err
}

// open runs the test again on the stub, and returns a context only in that run.
func (s stub) open(t *testing.T) *verbs.Context {
	if fakekernel.Inside() {
		device := must(registry.Open(t.Context(), "ibverbs:stub0"))
		hca := must(verbs.Open(device))
		t.Cleanup(func() { assert.NoError(t, errors.Join(hca.Close(), device.Close())) })
		return hca
	}
	t.Parallel()
	backend := must(registry.Open(t.Context(), "rxe:"))
	t.Cleanup(func() { assert.NoError(t, backend.Close()) })
	fakekernel.New(t, fakekernel.Config{
		Name: "stub0", DriverID: uint32(s.id), ABIVersion: s.abi, Modalias: s.modalias, PlainUAR: true,
		Backend: backend, Model: fakekernel.Model{Command: s.command},
	}).Rerun(rdmacore.Setting(t))
	return nil
}

func newQP(hca *verbs.Context, config verbs.QPConfig) *verbs.QP {
	config.SendCQ = must(hca.CreateCQ(verbs.CQConfig{}))
	return must(must(hca.AllocPD()).CreateQP(config))
}

func broadcom() stub {
	return stub{id: 6, abi: 1, words: map[abi.Cmd]map[int]uint32{abi.CmdGetContext: {4: 1024, 8: 4096, 12: 32, 16: 1 << 20}}}
}

// efa has interrupts only if notifies is 1.
func efa(notifies uint32) stub {
	return stub{
		id: 17, abi: 1,
		words: map[abi.Cmd]map[int]uint32{
			abi.CmdGetContext:  {4: 3, 8: 32<<16 | 2, 12: 1 << 15},
			abi.CmdQueryDevice: {4: 512, 8: 4096, 12: 4<<16 | 4, 20: notifies << 2},
			abi.CmdCreateCQ:    {16: 1 << 16},
			abi.CmdCreateQP:    {24: 1 << 16},
		},
		before: func(c *fakekernel.Command) error {
			const answered = verbs.AttrState | verbs.AttrPKeyIndex | verbs.AttrPort | verbs.AttrQKey | verbs.AttrSendPSN | verbs.AttrRNRRetries | verbs.AttrCap
			if q, ok := c.Req.(*abi.QueryQP); ok && verbs.AttrMask(q.AttrMask)&^answered != 0 {
				return unix.EOPNOTSUPP
			}
			return nil
		},
	}
}

func mana() stub {
	return stub{id: 20, abi: 1, words: map[abi.Cmd]map[int]uint32{abi.CmdCreateQP: {0: 4, 4: 8, 8: 12, 12: 16}}}
}

func hns() stub {
	return stub{
		id: 12, abi: 1, modalias: "pci:v000019E5d0000A222sv000019E5sd00000000bc02sc00i00",
		words: map[abi.Cmd]map[int]uint32{abi.CmdGetContext: {0: 1 << 24, 8: 1 << 16}},
		after: func(c *fakekernel.Command) {
			if resp, ok := c.Resp.(*abi.ExQueryDeviceResp); ok {
				resp.Base.HWVer = 0x30
			}
		},
	}
}

func pvrdma() stub {
	return stub{id: 10, abi: 3, words: map[abi.Cmd]map[int]uint32{abi.CmdGetContext: {0: 0xffff}}}
}

// Before Linux 6.4, and under RLIMIT_MEMLOCK, the kernel refuses.
func TestBroadcomIsNeverAskedToResize(t *testing.T) {
	s := broadcom()
	s.before = func(c *fakekernel.Command) error {
		if c.Cmd == abi.CmdResizeCQ {
			t.Error("the provider frees the live ring when a resize is refused")
			return unix.EOPNOTSUPP
		}
		return nil
	}
	if hca := s.open(t); hca != nil {
		assert.ErrorIs(t, must(hca.CreateCQ(verbs.CQConfig{})).Resize(1000), errors.ErrUnsupported)
	}
}

func TestOpeningSurvivesTheRefusalOfEachProbe(t *testing.T) {
	commands := map[string]abi.Cmd{
		"PD": abi.CmdAllocPD, "MW": abi.CmdAllocMW, "XRCD": abi.CmdOpenXRCD,
		"channel": abi.CmdCreateCompChannel, "CQ": abi.CmdCreateCQ, "QP": abi.CmdCreateQP,
	}
	for vendor, s := range map[string]stub{"Broadcom": broadcom(), "EFA": efa(1), "MANA": mana(), "hns": hns(), "PVRDMA": pvrdma()} {
		for object, cmd := range commands {
			t.Run(vendor+"/"+object, func(t *testing.T) {
				s := s
				s.before = func(c *fakekernel.Command) error {
					if c.Cmd == cmd {
						return unix.ENOMEM
					}
					return nil
				}
				if hca := s.open(t); hca != nil {
					features := must(hca.QueryDevice()).Features
					assert.Equal(t, vendor != "EFA", features&verbs.FeatureRC != 0, "RC")
					assert.Equal(t, vendor != "MANA", features&verbs.FeatureUD != 0, "UD")
				}
			})
		}
	}
}

func TestEFAQueriesModifiesAndDrains(t *testing.T) {
	hca := efa(1).open(t)
	if hca == nil {
		return
	}
	qp := newQP(hca, verbs.QPConfig{Type: verbs.UD})
	require.NoError(t, qp.Modify(verbs.QPAttr{QKey: 7}, verbs.AttrQKey))
	attr := must(qp.Query())
	assert.Equal(t, verbs.StateRTS, attr.State)
	assert.EqualValues(t, 7, attr.QKey)
	assert.NotZero(t, attr.MTU, "which only the kernel knows, so it was asked")
	assert.NoError(t, qp.Err())

	send := verbs.SendWR{Op: verbs.OpSend, Flags: verbs.Solicited, AH: must(qp.PD().CreateAH(qp.PathTo(qp.Endpoint())))}
	must(qp.PostSend(send))
	send.Flags = verbs.Unsignaled
	_, err := qp.PostSend(send)
	assert.ErrorIs(t, err, errors.ErrUnsupported)

	require.NoError(t, qp.Drain(patience(t)))
	assert.Equal(t, verbs.StateError, must(qp.Query()).State)
}

func TestEFAWithoutInterruptsWaitsOnACQ(t *testing.T) {
	hca := efa(0).open(t)
	if hca == nil {
		return
	}
	attr := must(hca.QueryDevice())
	assert.Equal(t, verbs.FeatureUD, attr.Features&(verbs.FeatureRC|verbs.FeatureUC|verbs.FeatureUD))
	assert.Equal(t, "Send|SendImm", attr.Opcodes.String())
	assert.Equal(t, 32, attr.MaxInline)

	cq := must(hca.CreateCQ(verbs.CQConfig{}))
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := cq.Wait(ctx, make([]verbs.WC, 1))
	assert.ErrorIs(t, err, context.DeadlineExceeded)

	require.NoError(t, cq.Arm(false))
	woken := make(chan error)
	go func() { woken <- cq.WaitNotification(patience(t)) }()
	require.NoError(t, cq.Close())
	assert.ErrorIs(t, <-woken, verbs.ErrClosed)
}

func TestMANAConnectsAndDrains(t *testing.T) {
	hca := mana().open(t)
	if hca == nil {
		return
	}
	assert.Equal(t, "Write|WriteImm|Send|SendImm|Read", must(hca.QueryDevice()).Opcodes.String())
	qp := newQP(hca, verbs.QPConfig{})
	_, err := qp.PD().AllocMW(verbs.MWType2)
	assert.ErrorIs(t, err, errors.ErrUnsupported, "it could not be bound")
	for range 2 {
		must(qp.PostRecv(verbs.RecvWR{}))
		require.NoError(t, qp.Connect(qp.Endpoint()))
		assert.Equal(t, verbs.StateRTS, must(qp.Query()).State)
		assert.NoError(t, qp.Err())
		require.NoError(t, qp.Drain(patience(t)))
		assert.Equal(t, verbs.StateError, must(qp.Query()).State)
		require.NoError(t, qp.Modify(verbs.QPAttr{State: verbs.StateReset}, verbs.AttrState))
		require.NoError(t, qp.Modify(verbs.QPAttr{State: verbs.StateInit, Port: 1}, verbs.AttrState|verbs.AttrPort|verbs.AttrPKeyIndex|verbs.AttrAccess))
	}
}

func TestProvidersThatIgnoreInlineOfferNone(t *testing.T) {
	for vendor, s := range map[string]stub{"MANA": mana(), "PVRDMA": pvrdma()} {
		t.Run(vendor, func(t *testing.T) {
			hca := s.open(t)
			if hca == nil {
				return
			}
			assert.Zero(t, must(hca.QueryDevice()).MaxInline)
			qp := newQP(hca, verbs.QPConfig{})
			assert.Zero(t, qp.Cap().Inline)
			_, err := qp.PD().CreateQP(verbs.QPConfig{SendCQ: qp.SendCQ(), Inline: 8})
			assert.ErrorIs(t, err, verbs.ErrLimit)
		})
	}
}

func TestHNSReceivesOnlyWhereItMayCopy(t *testing.T) {
	hca := hns().open(t)
	if hca == nil {
		return
	}
	qp := newQP(hca, verbs.QPConfig{})
	pd, buf := qp.PD(), make([]byte, 1<<16)
	elsewhere := uint64(uintptr(unsafe.Pointer(&buf[0]))) ^ 1<<40
	_, err := pd.RegisterAt(buf, elsewhere, verbs.LocalWrite)
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	readOnly := must(pd.RegisterAt(buf, elsewhere, verbs.RemoteRead))

	mr, closed := must(pd.Register(buf, verbs.LocalWrite)), must(pd.Register(buf, verbs.LocalWrite))
	good, stale := mr.SGE(), closed.SGE()
	require.NoError(t, closed.Close())
	before, beyond := good, good
	before.Addr--
	beyond.Length++
	srq := must(pd.CreateSRQ(verbs.SRQConfig{}))
	for name, bad := range map[string]verbs.SGE{
		"read-only": readOnly.SGE(), "closed": stale, "before": before, "beyond": beyond,
		"of another PD": must(must(hca.AllocPD()).Register(buf, verbs.LocalWrite)).SGE(),
	} {
		for _, post := range []func(...verbs.RecvWR) (int, error){qp.PostRecv, srq.PostRecv} {
			n, err := post(verbs.RecvWR{SGL: []verbs.SGE{good}}, verbs.RecvWR{SGL: []verbs.SGE{bad}})
			assert.Equal(t, 1, n, name)
			assert.ErrorIs(t, err, verbs.ErrInvalid, name)
		}
	}
}

// The provider would copy into the region during a later poll, and checks no key.
func TestHNSKeepsARegionWhileAReceiveNamesIt(t *testing.T) {
	hca := hns().open(t)
	if hca == nil {
		return
	}
	pd, cq := must(hca.AllocPD()), must(hca.CreateCQ(verbs.CQConfig{}))
	newQP := func() *verbs.QP { return must(pd.CreateQP(verbs.QPConfig{SendCQ: cq})) }
	toReset, toClose, srq := newQP(), newQP(), must(pd.CreateSRQ(verbs.SRQConfig{}))
	var regions []*verbs.MR
	for _, post := range []func(...verbs.RecvWR) (int, error){toReset.PostRecv, toClose.PostRecv, srq.PostRecv, newQP().PostRecv} {
		mr := must(pd.Register(make([]byte, 64), verbs.LocalWrite))
		must(post(verbs.RecvWR{SGL: []verbs.SGE{mr.SGE()}}))
		regions = append(regions, mr)
	}
	reset := func() error { return toReset.Modify(verbs.QPAttr{State: verbs.StateReset}, verbs.AttrState) }
	for i, discard := range []func() error{reset, toClose.Close, srq.Close} {
		require.ErrorIs(t, regions[i].Close(), verbs.ErrBusy)
		require.NoError(t, discard())
		require.NoError(t, regions[i].Close())
	}
	assert.NoError(t, pd.Close(), "it closes the last QP before that one's region")
}

// The kernel's driver fails a command whose wait for the device a signal ends.
func TestPVRDMAGetsItsCommandsWithoutSignals(t *testing.T) {
	s := pvrdma()
	s.before = func(c *fakekernel.Command) error {
		switch c.Cmd {
		case abi.CmdGetContext, abi.CmdQueryPort, abi.CmdAllocPD, abi.CmdRegMR, abi.CmdCreateCQ,
			abi.CmdCreateSRQ, abi.CmdQuerySRQ, abi.CmdCreateQP, abi.CmdModifyQP, abi.CmdQueryQP:
			assert.True(t, blocksSignals(c.Thread()), "command %v", c.Cmd)
		default:
		}
		return nil
	}
	hca := s.open(t)
	if hca == nil {
		return
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	qp := newQP(hca, verbs.QPConfig{})
	must(qp.PD().Register(make([]byte, 64), verbs.LocalWrite))
	must(must(qp.PD().CreateSRQ(verbs.SRQConfig{})).Query())
	require.NoError(t, qp.Connect(qp.Endpoint()))
	assert.False(t, blocksSignals(unix.Gettid()), "between commands")
}

// blocksSignals looks for those that any Go program gets.
func blocksSignals(thread int) bool {
	const usual = 1<<(unix.SIGURG-1) | 1<<(unix.SIGPROF-1) | 1<<(unix.SIGCHLD-1)
	_, rest, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", thread)))), "SigBlk:")
	var blocked uint64
	must(fmt.Sscanf(rest, "%x", &blocked))
	return blocked&usual == usual
}

func TestADeviceTellsItsPlaceAndWhatItPagesOnDemand(t *testing.T) {
	s := broadcom()
	s.after = func(c *fakekernel.Command) {
		if resp, ok := c.Resp.(*abi.ExQueryDeviceResp); ok {
			resp.ODPCaps = abi.ODPCaps{GeneralCaps: 3, RC: 0x1f, UC: 2, UD: 1}
			resp.XRCODPCaps = 0x20
		}
	}
	if fakekernel.Inside() {
		function := filepath.Join(t.TempDir(), "0000:3b:00.1")
		link := filepath.Join(os.Getenv("SYSFS_PATH"), "class/infiniband/stub0/device")
		require.NoError(t, os.Rename(link, function))
		require.NoError(t, os.Symlink(function, link))
		require.NoError(t, os.WriteFile(filepath.Join(function, "numa_node"), []byte("1\n"), 0o600))
	}
	hca := s.open(t)
	if hca == nil {
		return
	}
	attr := must(hca.QueryDevice())
	assert.Equal(t, "0000:3b:00.1", attr.PCIAddress)
	assert.Equal(t, 1, attr.NUMANode)
	assert.Equal(t, verbs.OnDemandCaps{
		Supported: true, Implicit: true, UC: verbs.OnDemandRecv, UD: verbs.OnDemandSend, XRC: verbs.OnDemandSRQRecv,
		RC: verbs.OnDemandSend | verbs.OnDemandRecv | verbs.OnDemandWrite | verbs.OnDemandRead | verbs.OnDemandAtomic,
	}, attr.OnDemand)
	assert.False(t, attr.Opcodes.Has(verbs.OpAtomicWrite), "the device has it, and this provider cannot post it")
	assert.NotZero(t, attr.Caps&verbs.DeviceAtomicWrite)
}
