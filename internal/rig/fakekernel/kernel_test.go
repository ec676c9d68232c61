//go:build linux && (amd64 || arm64)

package fakekernel_test

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	_ "github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/drivers/uverbs"
	"github.com/verbena/verbena/drivers/uverbs/mmio"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/internal/rig/fakekernel"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs/driver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const toyID = 99

func start(t testing.TB, model fakekernel.Model) *fakekernel.Kernel {
	t.Helper()
	backend, err := registry.Open(t.Context(), "rxe:")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, backend.Close()) })
	return fakekernel.New(t, fakekernel.Config{Name: "toy0", DriverID: toyID, ABIVersion: 1, Backend: backend, Model: model})
}

// open returns a context of the device, on which a test sends its own commands.
func open(t *testing.T, id uint32) (c *uverbs.Context, err error) {
	toy := &uverbs.Driver{
		Name: "toy", Verbs: iface.V(1, 0), ID: id, MinABI: 1, MaxABI: 1, Match: func(d uverbs.Device) bool { return d.Name == "toy0" },
		Open: func(opened *uverbs.Context) (uverbs.Hooks, error) {
			c = opened
			return uverbs.Hooks{Describe: func(*driver.DeviceAttr) {}}, c.Create(uverbs.UData{})
		},
	}
	dev, err := toy.Registration().Open(t.Context(), "")
	if err != nil {
		return nil, err
	}
	ref, err := iface.Query(dev, driver.Def, iface.V(1, 0))
	require.NoError(t, err)
	hca, err := ref.Table.OpenContext()
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, ref.Table.CloseContext(hca))
		ref.Release()
		require.NoError(t, dev.Close())
	})
	return c, nil
}

func mustOpen(t *testing.T) *uverbs.Context {
	c, err := open(t, toyID)
	require.NoError(t, err)
	return c
}

func try[Resp, Req any](c *uverbs.Context, cmd abi.Cmd, req Req) (resp Resp, err error) {
	err = c.NewCommand(uint32(cmd), abi.Bytes(&req), abi.Bytes(&resp), uverbs.UData{}).Run()
	return resp, err
}

func do[Resp, Req any](t *testing.T, c *uverbs.Context, cmd abi.Cmd, req Req) Resp {
	t.Helper()
	resp, err := try[Resp](c, cmd, req)
	require.NoError(t, err)
	return resp
}

func errOf[T any](_ T, err error) error { return err }

type none struct{}

func register(t *testing.T, offset uint64, within int) *uint32 {
	page, err := mustOpen(t).Map(offset, os.Getpagesize(), uverbs.Read|uverbs.Write)
	require.NoError(t, err)
	return (*uint32)(unsafe.Pointer(&page[within]))
}

func TestNoDoorbellIsLostOrReordered(t *testing.T) {
	const processes, threads, stores, page = 2, 3, 200, 1 << 20
	if fakekernel.Inside() {
		var wg sync.WaitGroup
		for thread := range threads {
			doorbell := register(t, page, 4*thread)
			wg.Go(func() {
				for i := range uint32(stores) {
					mmio.Store32(doorbell, 0xffff0000+i)
				}
			})
		}
		wg.Wait()
		return
	}
	type source struct {
		ctx    *fakekernel.Context
		offset uint64
	}
	seen := map[source]uint64{}
	k := start(t, fakekernel.Model{Doorbell: func(ctx *fakekernel.Context, store fakekernel.Store) {
		from := source{ctx, store.Offset}
		assert.Equal(t, fakekernel.Store{Offset: page + store.Offset&0xc, Width: 4, Value: 0xffff0000 + seen[from]}, store)
		seen[from]++
	}})
	children := [processes]*fakekernel.Process{k.Start(k.Self()), k.Start(k.Self())}
	for _, child := range children {
		require.NoError(t, child.Wait())
	}
	require.Len(t, seen, processes*threads)
	for _, n := range seen {
		require.Equal(t, uint64(stores), n)
	}
}

// A driver lets go of a removed device by putting plain memory over its registers.
func TestARegisterCanBeReplacedDuringAStore(t *testing.T) {
	if !fakekernel.Inside() {
		start(t, fakekernel.Model{}).Rerun()
		return
	}
	c, size := mustOpen(t), os.Getpagesize()
	for i := range 200 {
		page, err := c.Map(0, size, uverbs.Read|uverbs.Write)
		require.NoError(t, err)
		var (
			storing atomic.Bool
			wg      sync.WaitGroup
		)
		wg.Go(func() {
			storing.Store(true)
			mmio.Store32((*uint32)(unsafe.Pointer(&page[0])), 1)
		})
		for !storing.Load() {
			runtime.Gosched()
		}
		for begun := time.Now(); time.Since(begun) < time.Duration(i%20)*time.Microsecond; {
		}
		_, err = unix.MmapPtr(-1, 0, unsafe.Pointer(&page[0]), uintptr(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_FIXED)
		require.NoError(t, err)
		wg.Wait()
	}
}

// complaints is a test whose errors are expected.
type complaints struct {
	testing.TB
	text string
}

func (c *complaints) Errorf(format string, args ...any) { c.text += fmt.Sprintf(format, args...) }

func TestReadingARegisterFailsTheTest(t *testing.T) {
	if fakekernel.Inside() {
		atomic.AddUint32(register(t, 0, 8), 1)
		return
	}
	c := &complaints{TB: t}
	k := start(c, fakekernel.Model{})
	require.Error(t, k.Start(k.Self()).Wait())
	require.Contains(t, c.text, "device offset 0x8 is no plain store")
}

func TestTheCoreChecks(t *testing.T) {
	if !fakekernel.Inside() {
		start(t, fakekernel.Model{}).Rerun()
		return
	}
	require.ErrorIs(t, errOf(open(t, toyID+1)), unix.EINVAL, "another driver's ID")
	c, other := mustOpen(t), mustOpen(t)
	pd := do[abi.AllocPDResp](t, c, abi.CmdAllocPD, abi.AllocPD{}).PDHandle
	mem, err := unix.Mmap(-1, 0, 3*os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	require.NoError(t, err)
	require.NoError(t, unix.Mprotect(mem[2*os.Getpagesize():], unix.PROT_READ))
	reg := func(iovaSkew uint64, access driver.Access) error {
		addr := uverbs.Addr(mem)
		return errOf(try[abi.RegMRResp](c, abi.CmdRegMR, abi.RegMR{Start: addr, HCAVA: addr + iovaSkew, Length: uint64(len(mem)), PDHandle: pd, AccessFlags: uint32(access)}))
	}
	require.NoError(t, reg(0, driver.RemoteRead))

	for name, c := range map[string]struct{ got, want error }{
		"a second context":       {errOf(try[abi.GetContextResp](c, abi.CmdGetContext, abi.GetContext{})), unix.EINVAL},
		"a short request":        {errOf(try[abi.RegMRResp](c, abi.CmdRegMR, [2]uint64{})), unix.ENOSPC},
		"a short response":       {errOf(try[uint32](c, abi.CmdRegMR, abi.RegMR{})), unix.ENOSPC},
		"unknown trailing bytes": {errOf(try[abi.AllocPDResp](c, abi.CmdAllocPD, [2]uint64{0, 1})), unix.EOPNOTSUPP},
		"an unknown command":     {errOf(try[none](c, abi.CmdPeekCQ, none{})), unix.EOPNOTSUPP},
		"a native method":        {c.NewCall(0x1008, 0x1000).Run(), unix.EPROTONOSUPPORT},
		"port 0":                 {errOf(try[abi.QueryPortResp](c, abi.CmdQueryPort, abi.QueryPort{})), unix.EINVAL},
		"another's handle":       {errOf(try[none](other, abi.CmdDeallocPD, abi.DeallocPD{PDHandle: pd})), unix.ENOENT},
		"a handle's kind":        {errOf(try[none](c, abi.CmdDeregMR, abi.DeregMR{MRHandle: pd})), unix.EINVAL},
		"a PD in use":            {errOf(try[none](c, abi.CmdDeallocPD, abi.DeallocPD{PDHandle: pd})), unix.EBUSY},
		"a read-only page":       {reg(0, driver.LocalWrite), unix.EFAULT},
		"remote write alone":     {reg(0, driver.RemoteWrite), unix.EINVAL},
		"a skewed IOVA":          {reg(1, 0), unix.EINVAL},
		"no channel":             {errOf(try[abi.CreateCQResp](c, abi.CmdCreateCQ, abi.CreateCQ{CQE: 1, CompChannel: 1})), unix.EBADF},
	} {
		assert.ErrorIs(t, c.got, c.want, name)
	}
}

func TestDestroyingACQWithdrawsItsEvents(t *testing.T) {
	if !fakekernel.Inside() {
		start(t, fakekernel.Model{Command: func(c *fakekernel.Command, next func() error) error {
			if c.Cmd == abi.CmdReqNotifyCQ {
				c.Object.Notify()
				return nil
			}
			return next()
		}}).Rerun()
		return
	}
	c := mustOpen(t)
	channel := do[abi.CreateCompChannelResp](t, c, abi.CmdCreateCompChannel, abi.CreateCompChannel{}).FD
	require.NoError(t, unix.SetNonblock(int(channel), true))
	var cqs [2]uint32
	for i := range cqs {
		cqs[i] = do[abi.CreateCQResp](t, c, abi.CmdCreateCQ, abi.CreateCQ{UserHandle: uint64(70 + i), CQE: 1, CompChannel: int32(channel)}).CQHandle
	}
	for _, i := range []int{0, 0, 1, 0} {
		do[none](t, c, abi.CmdReqNotifyCQ, abi.ReqNotifyCQ{CQHandle: cqs[i]})
	}
	next := func() (event abi.CompEventDesc) {
		_, _ = unix.Read(int(channel), abi.Bytes(&event))
		return event
	}
	require.Equal(t, uint64(70), next().CQHandle)
	require.Equal(t, uint32(1), do[abi.DestroyCQResp](t, c, abi.CmdDestroyCQ, abi.DestroyCQ{CQHandle: cqs[0]}).CompEventsReported)
	require.Equal(t, uint64(71), next().CQHandle)
	require.Zero(t, next().CQHandle)
}

func TestAKilledProgramLeavesNothing(t *testing.T) {
	if fakekernel.Inside() {
		c := mustOpen(t)
		pd := do[abi.AllocPDResp](t, c, abi.CmdAllocPD, abi.AllocPD{}).PDHandle
		cq := do[abi.CreateCQResp](t, c, abi.CmdCreateCQ, abi.CreateCQ{CQE: 1, CompChannel: -1}).CQHandle
		do[abi.CreateQPResp](t, c, abi.CmdCreateQP, abi.CreateQP{PDHandle: pd, SendCQHandle: cq, RecvCQHandle: cq, QPType: abi.QPTRC, MaxSendWR: 1, MaxRecvWR: 1})
		require.NoError(t, unix.Kill(os.Getpid(), unix.SIGKILL))
		time.Sleep(time.Hour)
	}
	descriptors := func() int {
		entries, err := os.ReadDir("/proc/self/fd")
		require.NoError(t, err)
		return len(entries)
	}
	destroyed := make(chan fakekernel.Kind, 3)
	k := start(t, fakekernel.Model{Destroyed: func(o *fakekernel.Object) { destroyed <- o.Kind }})
	before := descriptors()
	child := k.Start(k.Self())
	require.ErrorContains(t, child.Wait(), "signal: killed")
	require.Equal(t, []fakekernel.Kind{fakekernel.QP, fakekernel.CQ, fakekernel.PD}, []fakekernel.Kind{<-destroyed, <-destroyed, <-destroyed})
	k.Do(func() { require.LessOrEqual(t, descriptors(), before+1, "all but the handle of the process") })
}

func TestOrdinaryProgramsRunAsEver(t *testing.T) {
	k := start(t, fakekernel.Model{})
	script := `cat "$SYSFS_PATH/class/infiniband_verbs/uverbs0/ibdev" | cat; test -c /dev/infiniband/uverbs0 && exit 3`
	child := k.Start(exec.CommandContext(t.Context(), "sh", "-c", script))
	require.ErrorContains(t, child.Wait(), "exit status 3")
	require.Equal(t, "toy0\n", child.Output())
}
