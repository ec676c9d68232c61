//go:build linux && (amd64 || arm64)

package mlx_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/verbena/verbena/drivers/mlx/internal/model"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/rig/fakekernel"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// host is a context with a region and a CQ.
type host struct {
	t  *testing.T
	pd *verbs.PD
	mr *verbs.MR
	cq *verbs.CQ
}

func newHost(t *testing.T) *host {
	hca := openVerbs(t, deviceName)
	pd := must(hca.AllocPD())
	return &host{t, pd, must(pd.Alloc(1<<16, verbs.LocalWrite|verbs.RemoteAccess)), must(hca.CreateCQ(verbs.CQConfig{Depth: 64}))}
}

// loop returns a QP that is connected to itself.
func (h *host) loop(config verbs.QPConfig) *verbs.QP {
	config.SendCQ, config.SendDepth = h.cq, 4
	qp := must(h.pd.CreateQP(config))
	require.NoError(h.t, qp.Connect(qp.Endpoint()))
	return qp
}

func (h *host) next() verbs.WC {
	ctx, cancel := context.WithTimeout(h.t.Context(), time.Minute)
	defer cancel()
	var wcs [1]verbs.WC
	must(h.cq.Wait(ctx, wcs[:]))
	require.NoError(h.t, wcs[0].Err())
	return wcs[0]
}

// write has the QP put n inline bytes in the region.
func (h *host) write(qp *verbs.QP, n int) {
	data := bytes.Repeat([]byte{byte(n), byte(qp.Num()), 0xa5}, n)[:n]
	must(qp.PostSend(verbs.SendWR{Op: verbs.OpWrite, Inline: data, Remote: h.mr.Remote()}))
	require.Equal(h.t, qp.Num(), h.next().QPN)
	require.Equal(h.t, data, h.mr.Bytes()[:n])
}

func TestQPsWorkWhenBlueFlameRegistersRunOut(t *testing.T) {
	for name, config := range map[string]model.Config{"ours": {}, "the device's": {MaxUARs: 2}, "none": {NoBlueFlame: true}} {
		t.Run(name, func(t *testing.T) {
			if !onModel(t, config) {
				return
			}
			h, qps := newHost(t), make([]*verbs.QP, 20)
			for round := range 3 {
				for i := range qps {
					if round == 0 || i%3 == round {
						if qps[i] != nil {
							require.NoError(t, qps[i].Close())
						}
						qps[i] = h.loop(verbs.QPConfig{})
					}
				}
				for _, qp := range qps {
					h.write(qp, 40)
				}
			}
		})
	}
}

func TestInlineDataOfEveryLengthWrapsAround(t *testing.T) {
	if !onModel(t, model.Config{}) {
		return
	}
	h := newHost(t)
	qp := h.loop(verbs.QPConfig{Inline: 300})
	for n := 1; n <= 300; n++ {
		h.write(qp, n)
	}
}

func TestAnOldKernelOrFirmwareIsRefusedWithTheRemedy(t *testing.T) {
	for want, config := range map[string]model.Config{"5.7": {OldKernel: true}, "firmware": {OldFirmware: true}} {
		t.Run(want, func(t *testing.T) {
			if onModel(t, config) {
				_, err := registry.Open(t.Context(), deviceName)
				require.ErrorIs(t, err, errors.ErrUnsupported)
				require.ErrorContains(t, err, want)
				require.ErrorContains(t, err, "try ibverbs:mlx5_0")
			}
		})
	}
}

func TestASendQueueThatIsTooLargeNamesTheLargest(t *testing.T) {
	if !onModel(t, model.Config{}) {
		return
	}
	h := newHost(t)
	_, err := h.pd.CreateQP(verbs.QPConfig{SendCQ: h.cq, SendDepth: 8192, SendSGE: 1, Inline: 200})
	require.ErrorIs(t, err, verbs.ErrLimit)
	require.ErrorContains(t, err, "SendDepth is 8192, and with SendSGE 1 and Inline 200 the most is 4681")
	require.Equal(t, 4681, must(h.pd.CreateQP(verbs.QPConfig{SendCQ: h.cq, SendDepth: 4681, SendSGE: 1, Inline: 200})).Cap().SendDepth)
}

// A card would carry these out, since to it they are edits of a key like any other.
func TestABindThatTheRegionDoesNotAllowIsRefused(t *testing.T) {
	if !onModel(t, model.Config{}) {
		return
	}
	d := openTable(t)
	cq := must(d.CreateCQ(d.hca, driver.CQConfig{Depth: 4}))
	qp := must(d.CreateQP(d.pd, driver.QPConfig{Type: driver.RC, SendCQ: cq.Handle, RecvCQ: cq.Handle}))
	d.start(qp, driver.RC, qp.Num)
	const iova, size = 1 << 30, 1 << 16
	region := func(access driver.Access) driver.Handle {
		mr, _ := d.region(size, iova, access)
		return mr.Handle
	}
	good, one, two := region(driver.WindowBind), must(d.AllocMW(d.pd, driver.MWType1)).Handle, must(d.AllocMW(d.pd, driver.MWType2)).Handle
	for want, bind := range map[string]driver.Bind{
		"WindowBind":    {MW: one, MR: region(driver.LocalWrite), Addr: iova, Length: 1},
		"LocalWrite":    {MW: one, MR: good, Addr: iova, Length: 1, Access: driver.RemoteAtomic},
		"outside":       {MW: one, MR: good, Addr: iova + 1, Length: size},
		"reaches":       {MW: one, MR: good, Addr: iova - 1, Length: 2},
		"different PDs": {MW: must(d.AllocMW(must(d.AllocPD(d.hca)), driver.MWType1)).Handle, MR: good, Addr: iova, Length: 1},
		"ZeroBased":     {MW: one, MR: good, Addr: iova, Length: 1, Access: driver.ZeroBased},
		"0 bytes":       {MW: two, MR: good, Addr: iova},
	} {
		n, err := qp.PostSend([]driver.SendWR{{Op: driver.OpBindMW, Bind: &bind}})
		require.ErrorIs(t, err, driver.ErrInvalid)
		require.ErrorContains(t, err, want)
		require.Zero(t, n)
	}
}

func TestTheHotPathDoesNotAllocate(t *testing.T) {
	if !onModel(t, model.Config{}) {
		return
	}
	h := newHost(t)
	srq := must(h.pd.CreateSRQ(verbs.SRQConfig{Depth: 4}))
	rc, ud := h.loop(verbs.QPConfig{}), must(h.pd.CreateQP(verbs.QPConfig{Type: verbs.UD, SendCQ: h.cq, SRQ: srq}))
	ah := must(h.pd.CreateAH(ud.PathTo(ud.Endpoint())))
	require.Zero(t, testing.AllocsPerRun(20, func() {
		must(rc.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{h.mr.Slice(0, 128)}}))
		must(srq.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{h.mr.Slice(128, 128)}}))
		must(0, h.cq.Arm(false))
		must(rc.PostSend(verbs.SendWR{Op: verbs.OpSend, SGL: []verbs.SGE{h.mr.Slice(256, 64)}}))
		must(ud.PostSend(verbs.SendWR{Op: verbs.OpSend, Inline: []byte("hello"), AH: ah, RemoteQPN: ud.Num(), QKey: verbs.DefaultQKey}))
		var wcs [4]verbs.WC
		for n := 0; n < len(wcs); {
			n += must(h.cq.Poll(wcs[n:]))
		}
	}))
}

func TestClosedQueuesGiveTheirMemoryBack(t *testing.T) {
	if !onModel(t, model.Config{}) {
		return
	}
	h := newHost(t)
	mapped := func() (pages int) {
		must(fmt.Sscan(string(must(os.ReadFile("/proc/self/statm"))), &pages))
		return pages * os.Getpagesize()
	}
	// Go's own heap may grow too, so one quiet round out of many is the proof.
	for range 20 {
		before := mapped()
		cq := must(h.pd.Context().CreateCQ(verbs.CQConfig{Depth: 100}))
		require.NoError(t, cq.Resize(1000))
		srq := must(h.pd.CreateSRQ(verbs.SRQConfig{Depth: 100}))
		qp := must(h.pd.CreateQP(verbs.QPConfig{SendCQ: cq, SRQ: srq}))
		require.NoError(t, errors.Join(qp.Close(), srq.Close(), cq.Close()))
		if mapped() <= before {
			return
		}
	}
	t.Fatal("every round left more memory mapped")
}

func TestRemovalWakesWaitersAndStopsPosts(t *testing.T) {
	if !fakekernel.Inside() {
		device := newDevice(t, model.Config{})
		child := device.Start(device.Self())
		require.Eventually(t, func() bool { return strings.Contains(child.Output(), "in use") }, time.Minute, time.Millisecond)
		device.Remove()
		require.NoError(t, child.Wait())
		return
	}
	h := newHost(t)
	qp, srq := h.loop(verbs.QPConfig{}), must(h.pd.CreateSRQ(verbs.SRQConfig{Depth: 4}))
	h.write(qp, 8)
	fmt.Println("in use")
	_, err := h.cq.Wait(t.Context(), make([]verbs.WC, 1))
	require.ErrorIs(t, err, iface.ErrRemoved)
	for _, call := range []func() (int, error){
		func() (int, error) { return qp.PostSend(verbs.SendWR{Op: verbs.OpSend}) },
		func() (int, error) { return qp.PostRecv(verbs.RecvWR{}) },
		func() (int, error) { return srq.PostRecv(verbs.RecvWR{}) },
		func() (int, error) { return h.cq.Poll(make([]verbs.WC, 1)) },
		func() (int, error) { return 0, h.cq.Arm(false) },
		func() (int, error) { return 0, h.cq.Resize(64) },
	} {
		_, err := call()
		require.ErrorIs(t, err, iface.ErrRemoved)
	}
}

// The model reports what mlx5_ib does, which is not all that was set.
func TestQueryHidesRightsToReadUntilRTR(t *testing.T) {
	if !onModel(t, model.Config{}) {
		return
	}
	h := newHost(t)
	qp := must(h.pd.CreateQP(verbs.QPConfig{SendCQ: h.cq}))
	require.Equal(t, verbs.RemoteWrite, must(qp.Query()).Access)
	require.NoError(t, qp.Connect(qp.Endpoint()))
	attr := must(qp.Query())
	require.Equal(t, verbs.RemoteAccess, attr.Access)
	require.Equal(t, qp.Cap(), attr.Cap, "which the kernel does not know")
}

// Post receives, fail to connect, drain: the usual way out of a failed dial.
func TestDrainBeforeRTS(t *testing.T) {
	if !onModel(t, model.Config{InfiniBand: true}) {
		return
	}
	h := newHost(t)
	for _, kind := range []verbs.QPType{verbs.RC, verbs.UC, verbs.UD} {
		for _, last := range []verbs.QPState{verbs.StateInit, verbs.StateRTR} {
			qp := must(h.pd.CreateQP(verbs.QPConfig{Type: kind, SendCQ: h.cq}))
			attr := verbs.QPAttr{State: verbs.StateReset, Port: 1, MTU: driver.MTU1024, RemoteQPN: qp.Num(), Path: qp.PathTo(qp.Endpoint())}
			require.NoError(t, qp.Modify(attr, verbs.AttrState))
			for attr.State = verbs.StateInit; attr.State <= last; attr.State++ {
				required, _, _ := transportOf(kind).Transition(attr.State-1, attr.State)
				require.NoError(t, qp.Modify(attr, required|verbs.AttrState))
			}
			must(qp.PostRecv(verbs.RecvWR{ID: 7, SGL: []verbs.SGE{h.mr.SGE()}}))
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			require.NoError(t, qp.Drain(ctx), "%v in %v", kind, last)
			cancel()
			var wcs [4]verbs.WC
			require.Equal(t, 1, must(h.cq.Poll(wcs[:])))
			require.Equal(t, []any{uint64(7), verbs.StatusFlushed}, []any{wcs[0].ID, wcs[0].Status})
		}
	}
}
