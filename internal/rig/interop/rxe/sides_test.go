//go:build lab && linux

package rxe_test

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	_ "github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/internal/rig/lab"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
)

const (
	regionSize = 1 << 18 // as in peer.c
	ackTimeout = 17      // half a second, for an emulated peer
)

// A side is one QP and one region, of the kernel or of the userspace device, so
// that each scenario can run in both directions.
type side interface {
	endpoint() verbs.Endpoint
	region() verbs.RemoteBuffer
	// connect on UD chooses where sends go.
	connect(peer verbs.Endpoint, mtu verbs.MTU)
	join(group verbs.GID)
	store(offset int, data []byte)
	load(offset, length int) []byte
	receive(offset, length int)
	// post takes the local memory from its arguments, and the rest from wr.
	post(offset, length int, wr verbs.SendWR)
	// bind posts the bind of a window of type 2 that the peer may write, and returns its key.
	bind(offset, length int) uint32
	complete() verbs.WC
}

// inBothDirections runs a scenario from the userspace device to the kernel and
// back, on a new connected pair each time.
func inBothDirections(t *testing.T, n network, kind verbs.QPType, mtu verbs.MTU, scenario func(t *testing.T, from, to side)) {
	t.Helper()
	pair := func(t *testing.T) (ours, kernel side) {
		ours, kernel = newUserSide(t, n, kind), newKernelSide(t, n, kind)
		ours.connect(kernel.endpoint(), mtu)
		kernel.connect(ours.endpoint(), mtu)
		return ours, kernel
	}
	t.Run("to the kernel", func(t *testing.T) {
		ours, kernel := pair(t)
		scenario(t, ours, kernel)
	})
	t.Run("from the kernel", func(t *testing.T) {
		ours, kernel := pair(t)
		scenario(t, kernel, ours)
	})
}

// kernelSide works testdata/peer.c in the guest.
type kernelSide struct {
	t       *testing.T
	process *lab.Process
	own     verbs.Endpoint
	memory  verbs.RemoteBuffer
}

func newKernelSide(t *testing.T, n network, kind verbs.QPType) *kernelSide {
	t.Helper()
	args := []string{lab.BuildC(t, "testdata/peer.c", "-libverbs"), strconv.Itoa(int(kind)), strconv.Itoa(n.gidIndex)}
	k := &kernelSide{t: t, process: guest(t).Start(t, lab.Cmd{Args: args, Interactive: true})}
	k.own.InitiatorDepth, k.own.ResponderResources, k.memory.Length = 4, 4, regionSize
	var gid string
	k.scan(k.ask("describe"), &k.own.QPN, &k.own.PSN, &k.memory.Addr, &k.memory.RKey, &gid)
	require.NoError(t, k.own.GID.UnmarshalText([]byte(gid)))
	require.Equal(t, n.guest, k.own.GID.Addr())
	return k
}

func (k *kernelSide) ask(command ...any) string {
	k.t.Helper()
	_, err := fmt.Fprintln(k.process, command...)
	require.NoError(k.t, err)
	return strings.TrimPrefix(k.process.ReadLine(k.t), "ok")
}

func (k *kernelSide) scan(answer string, into ...any) {
	k.t.Helper()
	_, err := fmt.Sscan(answer, into...)
	require.NoError(k.t, err, answer)
}

func (k *kernelSide) endpoint() verbs.Endpoint   { return k.own }
func (k *kernelSide) region() verbs.RemoteBuffer { return k.memory }
func (k *kernelSide) join(group verbs.GID)       { k.ask("join", group) }
func (k *kernelSide) receive(offset, length int) { k.ask("receive", offset, length) }

func (k *kernelSide) connect(peer verbs.Endpoint, mtu verbs.MTU) {
	k.ask("connect", peer.GID, peer.QPN, peer.PSN, int(mtu), ackTimeout)
}

func (k *kernelSide) store(offset int, data []byte) {
	k.ask("store", offset, len(data), "x"+hex.EncodeToString(data))
}

func (k *kernelSide) load(offset, length int) []byte {
	data, err := hex.DecodeString(strings.TrimPrefix(k.ask("load", offset, length), " x"))
	require.NoError(k.t, err)
	return data
}

func (k *kernelSide) post(offset, length int, wr verbs.SendWR) {
	if wr.Op == verbs.OpSendInv {
		wr.Imm = wr.Invalidate
	}
	k.ask("post", offset, length, int(wr.Op), wr.Remote.Addr, wr.Remote.RKey, wr.Imm, wr.Compare, wr.Operand)
}

func (k *kernelSide) bind(offset, length int) (key uint32) {
	k.scan(k.ask("bind", offset, length), &key)
	return key
}

func (k *kernelSide) complete() (wc verbs.WC) {
	var immediate, invalidate verbs.WCFlags
	k.scan(k.ask("complete"), &wc.Status, &wc.Op, &wc.Len, &immediate, &invalidate, &wc.Imm, &wc.SrcQPN)
	wc.Flags = immediate*verbs.WCWithImm | invalidate*verbs.WCWithInv
	return wc
}

// userSide is the userspace device, in this process.
type userSide struct {
	t       *testing.T
	pd      *verbs.PD
	cq      *verbs.CQ
	mr      *verbs.MR
	qp      *verbs.QP
	ah      *verbs.AH
	peerQPN uint32
}

func newUserSide(t *testing.T, n network, kind verbs.QPType) *userSide {
	t.Helper()
	device, err := registry.Open(t.Context(), n.device())
	require.NoError(t, err)
	defer device.Close()
	hca, err := verbs.Open(device)
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			counters, _ := hca.QueryCounters(1)
			t.Log("counters:", counters)
		}
		require.NoError(t, hca.Close())
	})
	u := &userSide{t: t}
	u.pd, err = hca.AllocPD()
	require.NoError(t, err)
	u.cq, err = hca.CreateCQ(verbs.CQConfig{})
	require.NoError(t, err)
	u.mr, err = u.pd.Alloc(regionSize, verbs.LocalWrite|verbs.RemoteAccess|verbs.WindowBind)
	require.NoError(t, err)
	u.qp, err = u.pd.CreateQP(verbs.QPConfig{Type: kind, SendCQ: u.cq, PSN: new(uint32(0xfffff8))}) // which soon wraps
	require.NoError(t, err)
	return u
}

func (u *userSide) endpoint() verbs.Endpoint      { return u.qp.Endpoint() }
func (u *userSide) region() verbs.RemoteBuffer    { return u.mr.Remote() }
func (u *userSide) join(group verbs.GID)          { require.NoError(u.t, u.qp.AttachMulticast(group, 0)) }
func (u *userSide) store(offset int, data []byte) { copy(u.mr.Bytes()[offset:], data) }
func (u *userSide) load(offset, length int) []byte {
	return slices.Clone(u.mr.Bytes()[offset:][:length])
}

func (u *userSide) connect(peer verbs.Endpoint, mtu verbs.MTU) {
	var err error
	if u.qp.Type() == verbs.UD {
		u.peerQPN = peer.QPN
		u.ah, err = u.pd.CreateAH(u.qp.PathTo(peer))
	} else {
		err = u.qp.Connect(peer, verbs.WithMTU(mtu), verbs.WithACKTimeout(driver.ACKTimeout(ackTimeout)))
	}
	require.NoError(u.t, err)
}

func (u *userSide) receive(offset, length int) {
	_, err := u.qp.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{u.mr.Slice(offset, length)}})
	require.NoError(u.t, err)
}

func (u *userSide) post(offset, length int, wr verbs.SendWR) {
	if length > 0 {
		wr.SGL = []verbs.SGE{u.mr.Slice(offset, length)}
	}
	wr.AH, wr.RemoteQPN, wr.QKey = u.ah, u.peerQPN, verbs.DefaultQKey
	_, err := u.qp.PostSend(wr)
	require.NoError(u.t, err)
}

func (u *userSide) bind(offset, length int) uint32 {
	window, err := u.pd.AllocMW(verbs.MWType2)
	require.NoError(u.t, err)
	u.post(0, 0, verbs.SendWR{Op: verbs.OpBindMW, Bind: &verbs.Bind{
		Window: window, Region: u.mr, Offset: offset, Length: length, Access: verbs.RemoteWrite,
	}})
	return window.RKey()
}

func (u *userSide) complete() verbs.WC {
	ctx, cancel := context.WithTimeout(u.t.Context(), time.Minute)
	defer cancel()
	var wcs [1]verbs.WC
	_, err := u.cq.Wait(ctx, wcs[:])
	require.NoError(u.t, err)
	return wcs[0]
}
