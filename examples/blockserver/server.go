package main

import (
	"bytes"
	"context"
	"errors"
	"sync"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/verbs"
)

const (
	maxClients  = 256
	poolBuffers = 4 // registered memory does not grow with the clients
	pollers     = 2
	// sendDepth is a transfer, a reply, and room for Drain.
	sendDepth = 4
)

type server struct {
	listener *cm.Listener
	pd       *verbs.PD
	cq       *verbs.CQ // of all queues of all clients
	srq      *verbs.SRQ
	inbox    *verbs.MR   // the SRQ's buffers
	buffers  *verbs.MR   // the pool
	pool     chan []byte // its free parts
	places   chan struct{}
	disk     disk

	ctx     context.Context
	stop    context.CancelCauseFunc
	running sync.WaitGroup

	mu       sync.Mutex
	sessions map[uint32]*session // by QP number
	lastID   uint64
}

func startServer(ctx context.Context, address string, blocks int) (*server, error) {
	listener, err := cm.Listen(ctx, address)
	if err != nil {
		return nil, err
	}
	s := &server{
		listener: listener, disk: disk{blocks: make([][]byte, blocks)}, sessions: map[uint32]*session{},
		pool: make(chan []byte, poolBuffers), places: make(chan struct{}, maxClients),
	}
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	if err := s.allocate(listener.Context()); err != nil {
		return nil, errors.Join(err, s.close())
	}
	for range pollers {
		s.running.Go(func() { s.stop(s.poll()) })
	}
	s.running.Go(func() { s.stop(s.accept()) })
	return s, nil
}

func (s *server) allocate(hca *verbs.Context) (err error) {
	// Each session has a place for all it can have in flight, with as much again
	// for what an ended one left behind.
	if s.cq, err = hca.CreateCQ(verbs.CQConfig{Depth: 2 * maxClients * (sendDepth + 1)}); err != nil {
		return err
	}
	if s.pd, err = hca.AllocPD(); err != nil {
		return err
	}
	if s.srq, err = s.pd.CreateSRQ(verbs.SRQConfig{Depth: maxClients}); err != nil {
		return err
	}
	if s.inbox, err = s.pd.Alloc(maxClients*requestLen, verbs.LocalWrite); err != nil {
		return err
	}
	if s.buffers, err = s.pd.Alloc(poolBuffers*blockSize, verbs.LocalWrite); err != nil {
		return err
	}
	for i := range poolBuffers {
		s.pool <- s.buffers.Bytes()[i*blockSize:][:blockSize]
	}
	for slot := uint64(0); slot < maxClients && err == nil; slot++ {
		err = s.expect(slot)
	}
	return err
}

// expect posts a slot of the inbox. IDs below maxClients are slots, and the
// others name sessions, since a failed completion does not tell its operation.
func (s *server) expect(slot uint64) error {
	_, err := s.srq.PostRecv(verbs.RecvWR{ID: slot, SGL: []verbs.SGE{s.inbox.Slice(int(slot)*requestLen, requestLen)}})
	return err
}

func (s *server) accept() error {
	for {
		req, err := s.listener.Next(s.ctx)
		if err != nil {
			return err
		}
		refusal := "too many clients"
		switch {
		case !bytes.HasPrefix(req.PrivateData(), []byte(greeting+"\x00")):
			refusal = "this is " + greeting
		case req.Context() != s.listener.Context():
			refusal = "the SRQ is on another device; give -listen this address, not a wildcard"
		case len(s.places) < maxClients:
			s.places <- struct{}{}
			s.running.Go(func() {
				defer func() { <-s.places }()
				s.serve(req)
			})
			continue
		}
		if err := req.Reject([]byte(refusal)); err != nil {
			return err
		}
	}
}

// poll hands completions to their sessions, and never waits for one of them.
// Several run at once: each completion goes to one.
func (s *server) poll() error {
	var wcs [16]verbs.WC
	for {
		n, err := s.cq.Wait(s.ctx, wcs[:])
		for i := 0; i < n && err == nil; i++ {
			err = s.dispatch(&wcs[i])
		}
		if err != nil {
			return err
		}
	}
}

func (s *server) dispatch(wc *verbs.WC) error {
	s.mu.Lock()
	c := s.sessions[wc.QPN]
	s.mu.Unlock()
	if wc.ID >= maxClients {
		// The QP number may have passed to a new session since.
		if c != nil && c.id == wc.ID {
			c.completed <- wc.Err()
		}
		return nil
	}
	if c != nil {
		if err := wc.Err(); err != nil {
			c.cancel(err)
		} else {
			c.deliver(s.inbox.Bytes()[wc.ID*requestLen:][:wc.Len])
		}
	}
	return s.expect(wc.ID)
}

func (s *server) addr() string { return s.listener.Addr().String() }

// close ends all sessions, and returns what had stopped the server, if anything.
func (s *server) close() error {
	s.stop(nil)
	s.running.Wait()
	var errs []error
	if cause := context.Cause(s.ctx); !errors.Is(cause, context.Canceled) {
		errs = append(errs, cause)
	}
	if s.pd != nil {
		errs = append(errs, s.pd.Close()) // and with it the SRQ and the regions
	}
	if s.cq != nil {
		errs = append(errs, s.cq.Close())
	}
	return errors.Join(append(errs, s.listener.Close())...)
}

// disk is the storage. A block that was never written reads as zeros.
type disk struct {
	mu     sync.RWMutex
	blocks [][]byte
}

func (d *disk) read(block uint32, into []byte) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	clear(into[copy(into, d.blocks[block]):])
}

func (d *disk) write(block uint32, from []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.blocks[block] = append(d.blocks[block][:0], from...)
}
