package verbsbridge

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/shmem"
	"github.com/verbena/verbena/internal/spin"
	"github.com/verbena/verbena/plugin/bridge"
	"github.com/verbena/verbena/verbs/driver"
)

// crashNotice is how long a closed bell waits to be explained by an exit.
const crashNotice = 250 * time.Millisecond

// proxy is the host's state of a device.
type proxy struct {
	c       *bridge.Client
	derived *driver.Table
	out     outbox
	ledgers ledgers
	iwarp   atomic.Bool   // as QueryDevice has told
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
	p.derived = derivedVerbs.Proxy(c)
	t := *p.derived
	t.QueryDevice = p.queryDevice
	t.Progress = p.progress
	t.RegisterMR = p.registerMR
	t.CreateCQ = p.createCQ
	t.DestroyCQ = p.destroyCQ
	t.CreateSRQ = func(pd any, config driver.SRQConfig) (driver.SRQ, error) {
		return p.newSRQ(createSRQ.Call(c, pd, config))
	}
	t.ModifySRQ = p.modifySRQ
	t.DestroySRQ = p.destroyQueues(t.DestroySRQ)
	t.CreateQP = func(pd any, config driver.QPConfig) (driver.QP, error) { return p.newQP(c, createQP, pd, 0, config) }
	t.ModifyQP = p.modifyQP
	t.DestroyQP = p.destroyQueues(t.DestroyQP)
	return &t, nil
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
	p.c = c
	p.cqs = map[handle]*completionQueue{}
	p.queues = map[handle][]*workQueue{}
	p.out = outbox{client: c, format: formatOf(c.Version()), ring: ring, bell: bell}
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
	attr, err := p.derived.QueryDevice(hca)
	// These take memory of the application's, which the plugin cannot reach.
	attr.Features &^= driver.FeatureRegister | driver.FeatureReregister | driver.FeatureRedirect
	if attr.Features&driver.FeatureIWARP != 0 {
		p.iwarp.Store(true)
	}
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
	mr, err := registerMR.Call(p.c, pd, config, config.FD)
	if errors.Is(err, unix.EBADF) {
		err = fmt.Errorf("%w: %w", driver.ErrInvalid, err)
	}
	if err != nil {
		return driver.MR{}, err
	}
	return mr, nil
}
