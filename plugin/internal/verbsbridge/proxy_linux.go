package verbsbridge

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/shmem"
	"github.com/verbena/verbena/internal/spin"
	"github.com/verbena/verbena/plugin/bridge"
	"github.com/verbena/verbena/plugin/internal/object"
	"github.com/verbena/verbena/verbs/driver"
)

// crashNotice is how long a closed bell waits to be explained by an exit.
const crashNotice = 250 * time.Millisecond

// proxy is the host's state of a device.
type proxy struct {
	c       *bridge.Client
	out     outbox
	ledgers ledgers
	idle    atomic.Uint32 // counts calls of Progress

	mu     sync.Mutex
	cqs    map[handle]*completionQueue
	queues map[handle][]*workQueue // of each QP and SRQ
}

func verbsProxy(c *bridge.Client) (*driver.Table, error) {
	p := bridge.Shared[proxy](c)
	if err := p.attach(c); err != nil {
		return nil, err
	}
	return &driver.Table{
		OpenContext: func() (any, error) { return object.Opaque(openContext.Call(c, none{})) }, CloseContext: closeContext.Proxy(c),
		QueryDevice:   p.queryDevice,
		QueryPort:     func(hca any, port uint8) (driver.PortAttr, error) { return queryPort.Call(c, hca, port) },
		QueryGIDs:     func(hca any, port uint8) ([]driver.GIDEntry, error) { return queryGIDs.Call(c, hca, port) },
		QueryPKey:     func(hca any, port uint8, i int) (uint16, error) { return queryPKey.Call(c, hca, pkeyArg{port, i}) },
		QueryCounters: func(hca any, port uint8) (driver.Counters, error) { return queryCounters.Call(c, hca, port) },
		NextEvent:     func(ctx context.Context, hca any) (driver.Event, error) { return nextEvent.Wait(ctx, c, hca, none{}) },
		Progress:      p.progress,

		AllocPD: func(hca any) (any, error) { return object.Opaque(allocPD.Call(c, hca, none{})) }, DeallocPD: deallocPD.Proxy(c),
		RegisterMR: p.registerMR, DeregisterMR: deregisterMR.Proxy(c),
		AllocMW: p.allocMW, DeallocMW: deallocMW.Proxy(c),
		CreateCQ: p.createCQ, DestroyCQ: p.destroyCQ,
		ResizeCQ: func(cq any, depth int) (int, error) { return resizeCQ.Call(c, cq, depth) },

		CreateSRQ: func(pd any, config driver.SRQConfig) (driver.SRQ, error) {
			return p.newSRQ(createSRQ.Call(c, pd, config))
		},
		ModifySRQ: p.modifySRQ, DestroySRQ: p.destroyQueues(destroySRQ),
		QuerySRQ: func(srq any) (driver.SRQAttr, error) { return querySRQ.Call(c, srq, none{}) },

		CreateQP: func(pd any, config driver.QPConfig) (driver.QP, error) { return p.newQP(c, createQP, pd, 0, config) },
		ModifyQP: p.modifyQP, DestroyQP: p.destroyQueues(destroyQP),
		QueryQP:      func(qp any) (driver.QPAttr, error) { return queryQP.Call(c, qp, none{}) },
		QueryFailure: func(qp any) (driver.Failure, error) { return queryFailure.Call(c, qp, none{}) },
		DrainQP: func(ctx context.Context, qp any) error {
			_, err := drainQP.Wait(ctx, c, qp, none{})
			return err
		},

		CreateAH: func(pd any, attr driver.AHAttr) (any, error) { return object.Opaque(createAH.Call(c, pd, attr)) }, DestroyAH: destroyAH.Proxy(c),
		AttachMulticast: func(qp any, group driver.GID, lid uint16) error {
			return attachMulticast.Do(c, qp, groupArg{group, lid})
		},
		DetachMulticast: func(qp any, group driver.GID, lid uint16) error {
			return detachMulticast.Do(c, qp, groupArg{group, lid})
		},
	}, nil
}

func (p *proxy) attach(c *bridge.Client) error {
	ring, ringFD, err := bridge.NewRing(requestRingSize)
	if err != nil {
		return err
	}
	defer shmem.CloseFD(ringFD)
	c.OnClose(ring.Close)
	bell, bellFD, err := bridge.NewBell()
	if err != nil {
		return err
	}
	defer shmem.CloseFD(bellFD)
	p.c, p.cqs, p.queues = c, map[handle]*completionQueue{}, map[handle][]*workQueue{}
	p.out.client, p.out.ring, p.out.bell = c, ring, bell
	var listening sync.WaitGroup
	listening.Go(p.listen)
	c.OnClose(func() {
		bell.Close()
		listening.Wait()
	})
	_, err = attach.Call(c, none{}, ringFD, bellFD)
	return err
}

// listen hears what the plugin tells over the bell.
func (p *proxy) listen() {
	for {
		h, err := p.out.bell.Wait()
		switch {
		case err != nil:
			select {
			case <-p.c.Gone():
			case <-time.After(crashNotice):
				_ = p.c.Break(fmt.Errorf("its bell: %w", err))
			}
			return
		case h == deviceRemoved:
			p.c.Remove()
		default:
			p.mu.Lock()
			if q := p.cqs[h]; q != nil {
				q.notify()
			}
			p.mu.Unlock()
		}
	}
}

func (p *proxy) queryDevice(hca any) (driver.DeviceAttr, error) {
	attr, err := queryDevice.Call(p.c, hca, none{})
	attr.Features &^= driver.FeatureRegister
	return attr, err
}

// progress passes the call on, unless the pump has work already.
func (p *proxy) progress(hca any) {
	if p.out.Err() == nil && p.out.ring.Backlog() == 0 {
		_, _ = p.out.command(head{kind: recordProgress, target: bridge.HandleOf(hca)}) // it is only a hint
	}
	if p.idle.Add(1)%yieldEvery == 0 {
		spin.Yield()
	}
}

func (p *proxy) registerMR(pd any, config driver.MRConfig) (driver.MR, error) {
	switch {
	case p.c.Err() != nil:
		return driver.MR{}, p.c.Err()
	case config.Kind != driver.MemoryShared && config.Kind != driver.MemoryDMABuf:
		return driver.MR{}, fmt.Errorf("a driver in another process cannot reach memory of kind %v; use PD.Alloc: %w", config.Kind, errors.ErrUnsupported)
	}
	made, err := registerMR.Call(p.c, pd, regionArg{config.Kind, config.Length, config.IOVA, config.Offset, config.Access}, config.FD)
	if errors.Is(err, unix.EBADF) {
		err = fmt.Errorf("%w: %w", driver.ErrInvalid, err)
	}
	if err != nil {
		return driver.MR{}, err
	}
	return driver.MR{Handle: made.Handle, LKey: made.LKey, RKey: made.RKey}, nil
}

func (p *proxy) allocMW(pd any, kind driver.MWType) (driver.MW, error) {
	made, err := allocMW.Call(p.c, pd, kind)
	if err != nil {
		return driver.MW{}, err
	}
	return driver.MW{Handle: made.Handle, RKey: made.RKey}, nil
}
