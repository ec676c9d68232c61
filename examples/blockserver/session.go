package main

import (
	"context"
	"errors"
	"log"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/verbs"
)

// session is the server's side of one client.
type session struct {
	*server
	id        uint64
	qp        *verbs.QP
	requests  chan request
	completed chan error // of the one send request in flight
	cancel    context.CancelCauseFunc
}

// serve runs a session. Its failure is no failure of the server.
func (s *server) serve(req *cm.Request) {
	defer req.Close()
	err := s.runSession(req)
	if s.ctx.Err() == nil && !errors.Is(err, cm.ErrDisconnected) && !errors.Is(err, verbs.StatusFlushed) {
		log.Printf("client %v: %v", req.RemoteAddr(), err)
	}
}

func (s *server) runSession(req *cm.Request) error {
	qp, err := s.pd.CreateQP(verbs.QPConfig{SendCQ: s.cq, SRQ: s.srq, SendDepth: sendDepth})
	if err != nil {
		return err
	}
	defer qp.Close()
	ctx, cancel := context.WithCancelCause(s.ctx)
	defer cancel(nil)
	c := &session{server: s, qp: qp, requests: make(chan request, 1), completed: make(chan error, 1), cancel: cancel}
	// The first request can arrive before Accept returns.
	defer s.register(c)()

	conn, err := req.Accept(ctx, qp)
	if err != nil {
		return err
	}
	defer conn.Close()
	// Closing the QP could discard completions, and with them slots of the SRQ.
	defer c.drain()
	for {
		select {
		case r := <-c.requests:
			if err := c.handle(ctx, r); err != nil {
				return err
			}
		case <-conn.Done():
			return conn.Err()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (s *server) register(c *session) (unregister func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastID++
	c.id, s.sessions[c.qp.Num()] = maxClients+s.lastID, c
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.sessions, c.qp.Num())
	}
}

// deliver is called by a poller.
func (c *session) deliver(message []byte) {
	r, err := decodeRequest(message)
	if err != nil {
		c.cancel(err)
		return
	}
	select {
	case c.requests <- r:
	default:
		c.cancel(errors.New("more than one request in flight"))
	}
}

func (c *session) handle(ctx context.Context, r request) error {
	status := uint32(statusRefused)
	if uint64(r.block) < uint64(len(c.disk.blocks)) {
		if err := c.transfer(ctx, r); err != nil {
			return err
		}
		status = statusOK
	}
	return c.post(ctx, verbs.SendWR{Op: verbs.OpSendImm, Imm: status})
}

func (c *session) transfer(ctx context.Context, r request) error {
	var buffer []byte
	select {
	case buffer = <-c.pool:
		defer func() { c.pool <- buffer }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	wr := verbs.SendWR{Op: verbs.OpRead, SGL: []verbs.SGE{c.buffers.SliceOf(buffer)}, Remote: r.buffer}
	if r.op == opRead {
		c.disk.read(r.block, buffer)
		wr.Op = verbs.OpWrite
	}
	err := c.post(ctx, wr)
	if err == nil && r.op == opWrite {
		c.disk.write(r.block, buffer)
	}
	return err
}

// post returns only when the device has let go of the request's buffer, even if
// ctx ends first: the buffer is about to serve another client.
func (c *session) post(ctx context.Context, wr verbs.SendWR) error {
	wr.ID = c.id
	if _, err := c.qp.PostSend(wr); err != nil {
		return err
	}
	select {
	case err := <-c.completed:
		return err
	case <-ctx.Done():
		c.drain()
		return context.Cause(ctx)
	}
}

// drain cancels all that the QP has in flight. If it cannot, closing the QP
// stops the device just as surely.
func (c *session) drain() {
	if c.qp.Drain(context.Background()) != nil {
		_ = c.qp.Close() // nothing further is left to try
	}
}
