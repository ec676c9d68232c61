//go:build guest && linux

package guest

import (
	"os/exec"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

func TestRemovalUnderLoad(t *testing.T) {
	eachDriver(t, func(t *testing.T, prefix string) {
		device, _ := spareDevice(t)
		ctx := patient(t)
		a, b := newPair(t, prefix+device, prefix+device)
		idle := must(a.hca.CreateCQ(verbs.CQConfig{}))(t)

		// Each worker repeats its step until that fails.
		var writes, badCompletions atomic.Int64
		wcs := func() []verbs.WC { return make([]verbs.WC, 8) }
		workers := map[string]func() error{
			"sender": func() error {
				if _, err := a.qp.PostSend(verbs.SendWR{ID: 1, Op: verbs.OpWrite, SGL: a.sgl(0, 8192), Remote: b.mr.Remote()}); err != nil {
					return err
				}
				got := wcs()
				_, err := a.cq.Wait(ctx, got)
				if writes.Add(1); err == nil && got[0].ID != 1 {
					badCompletions.Add(1)
				}
				return err
			},
			"poller": func() error {
				n, err := b.cq.Poll(wcs())
				badCompletions.Add(int64(n))
				time.Sleep(time.Millisecond) // the guest has one processor
				return err
			},
			"creator": func() error {
				qp, err := b.pd.CreateQP(verbs.QPConfig{SendCQ: b.cq})
				if err != nil {
					return err
				}
				return qp.Close()
			},
			"CQ waiter":    func() error { _, err := idle.Wait(ctx, wcs()); return err },
			"event waiter": func() error { _, err := b.hca.NextEvent(ctx); return err },
		}
		ended := map[string]chan error{}
		for name, step := range workers {
			result := make(chan error, 1)
			ended[name] = result
			go func() {
				err := step()
				for err == nil && ctx.Err() == nil {
					err = step()
				}
				result <- err
			}()
		}
		require.Eventually(t, func() bool { return writes.Load() > 20 }, time.Minute, 10*time.Millisecond)

		deletion := exec.CommandContext(ctx, "rdma", "link", "delete", device)
		require.NoError(t, deletion.Start())
		for name, result := range ended {
			require.ErrorIs(t, <-result, iface.ErrRemoved, name)
		}
		require.Zero(t, badCompletions.Load())
		if prefix == "rxe:" {
			// The native driver lets go by itself, so the operator does not wait for the program.
			require.NoError(t, deletion.Wait())
		}

		failure := func(_ any, err error) error { return err }
		for call, err := range map[string]error{
			"PostSend":  failure(a.qp.PostSend(verbs.SendWR{Op: verbs.OpSend})),
			"PostRecv":  failure(a.qp.PostRecv(verbs.RecvWR{})),
			"Poll":      failure(a.cq.Poll(wcs())),
			"Arm":       a.cq.Arm(false),
			"Query":     failure(a.qp.Query()),
			"Drain":     a.qp.Drain(ctx),
			"Alloc":     failure(a.pd.Alloc(4096, 0)),
			"CreateCQ":  failure(a.hca.CreateCQ(verbs.CQConfig{})),
			"QueryPort": failure(a.hca.QueryPort(1)),
			"QueryGIDs": failure(a.hca.QueryGIDs(1)),
			"Open":      failure(verbs.Open(a.hca)),
		} {
			require.ErrorIs(t, err, iface.ErrRemoved, call)
		}
		clear(a.mr.Bytes())
		require.NoError(t, a.hca.Close())
		require.NoError(t, b.hca.Close())
		if prefix != "rxe:" {
			require.NoError(t, deletion.Wait())
		}
		_, err := registry.Open(ctx, prefix+device)
		require.ErrorIs(t, err, registry.ErrNoDevice)

		// A device of the same name is a new one, and works.
		sh(t, "rdma link add "+device+" type rxe netdev spare")
		a, b = newPair(t, prefix+device, prefix+device)
		a.do(t, verbs.SendWR{Op: verbs.OpWrite, Inline: []byte("again"), Remote: b.mr.Remote()})
	})
}

func TestPortEvents(t *testing.T) {
	eachDriver(t, func(t *testing.T, prefix string) {
		device, netdev := spareDevice(t)
		hca := open(t, prefix+device)
		sh(t, "ip link set "+netdev+" down")
		for {
			if event := must(hca.NextEvent(patient(t)))(t); event.Type == verbs.EventPortDown {
				require.Equal(t, uint8(1), event.Port)
				break
			}
		}
		require.Equal(t, verbs.PortDown, must(hca.QueryPort(1))(t).State)
	})
}
