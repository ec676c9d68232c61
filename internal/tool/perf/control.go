package perf

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/verbena/verbena/internal/tool/rendezvous"
	"github.com/verbena/verbena/verbs"
)

const (
	protocolVersion = 1
	maxLine         = 4 << 20 // MaxQPs endpoints take a third of it
)

// A message is one line of JSON on the control stream. A measurement is:
//
//	client: Config, Endpoints, Buffer
//	server: Endpoints, Buffer
//	client: Sent, once its last request has completed
//	server: nothing more, to say that all was well
//	client: Result
//
// With Config.CM the server's answer has the Address that the client dials. On iWARP a
// stream of sends has Credits from the client, and Receives from the server.
//
// Either end may send Error at any time, and then leaves.
type message struct {
	Version   int              `json:"verbena_perf"`
	Config    *Config          `json:"config,omitempty"`
	Endpoints []verbs.Endpoint `json:"endpoints,omitempty"`
	Buffer    []byte           `json:"buffer,omitempty"`
	IWARP     bool             `json:"iwarp,omitempty"`
	Address   string           `json:"address,omitempty"`
	Credits   []byte           `json:"credits,omitempty"`
	Receives  int              `json:"receives,omitempty"`
	Sent      int64            `json:"sent,omitempty"`
	Result    *Result          `json:"result,omitempty"`
	Error     string           `json:"error,omitempty"`
}

var errPeerLeft = errors.New("the peer has left")

func parseMessage(line []byte) (message, error) {
	var m message
	switch err := json.Unmarshal(line, &m); {
	case m.Version != 0 && m.Version != protocolVersion:
		return m, fmt.Errorf("the peer speaks version %d of the protocol, and we speak %d", m.Version, protocolVersion)
	case err != nil || m.Version == 0:
		return m, fmt.Errorf("the peer is not verbena perf: it sent %.60q", line)
	case m.Error != "":
		return m, errors.New("the peer failed: " + m.Error)
	}
	return m, nil
}

// A control is one end of the control stream.
type control struct {
	conn io.ReadWriteCloser
	// ctx ends, with the reason as its cause, when the peer fails or leaves.
	ctx      context.Context
	cancel   context.CancelCauseFunc
	incoming chan message
}

func newControl(ctx context.Context, conn io.ReadWriteCloser) *control {
	c := &control{conn: conn, incoming: make(chan message)}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	go func() { c.cancel(c.read()) }()
	return c
}

func (c *control) read() error {
	lines := bufio.NewScanner(c.conn)
	lines.Buffer(nil, maxLine)
	for lines.Scan() {
		m, err := parseMessage(lines.Bytes())
		if err != nil {
			return err
		}
		select {
		case c.incoming <- m:
		case <-c.ctx.Done():
			return nil
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("reading from the peer: %w", err)
	}
	return errPeerLeft
}

func (c *control) send(m message) error {
	m.Version = protocolVersion
	// A peer that does not read must not keep us from ending.
	defer context.AfterFunc(c.ctx, func() { _ = c.conn.Close() })()
	if err := json.NewEncoder(c.conn).Encode(m); err != nil {
		if cause := context.Cause(c.ctx); cause != nil {
			return cause
		}
		return fmt.Errorf("%w: %w", errPeerLeft, err)
	}
	return nil
}

func (c *control) receive() (message, error) {
	select {
	case m := <-c.incoming:
		return m, nil
	case <-c.ctx.Done():
		return message{}, context.Cause(c.ctx)
	}
}

// share tells the peer of a failure, if it still listens, and returns err.
func (c *control) share(err error) error {
	if err != nil && c.ctx.Err() == nil {
		_ = c.send(message{Error: err.Error()})
	}
	return err
}

func (c *control) close() error {
	c.cancel(nil)
	return c.conn.Close()
}

// place settles where on the device the queue pairs go.
func (c *control) place(hca *verbs.Context, s rendezvous.Source) rendezvous.Source {
	if conn, ok := c.conn.(net.Conn); ok {
		return s.Near(hca, conn)
	}
	return s
}

// join connects e to the end that m describes. Through cm, a server accepts later.
func (c *control) join(e *end, m message) error {
	if len(m.Endpoints) != len(e.qps) {
		return fmt.Errorf("the peer has %d queue pairs, not %d", len(m.Endpoints), len(e.qps))
	}
	if m.IWARP != e.iwarp {
		return errors.New("only one of the two devices is iWARP, which talks to no other kind; choose another with --device")
	}
	if conn, ok := c.conn.(net.Conn); ok && !e.iwarp {
		if err := rendezvous.CheckReach(conn, e.qps[0].Endpoint().GID, m.Endpoints[0].GID); err != nil {
			return err
		}
	}
	if err := e.remote.UnmarshalBinary(m.Buffer); err != nil {
		return fmt.Errorf("the peer's buffer: %w", err)
	}
	e.ping.request[0] = e.request(e.Test.opcode(), 0)
	switch {
	case !e.needsCredits():
	case e.server:
		if err := e.credits.remote.UnmarshalBinary(m.Credits); err != nil {
			return fmt.Errorf("the peer's word for credits: %w", err)
		}
	default:
		e.creditLimit().Store(uint32(m.Receives))
	}
	switch {
	case !e.CM:
		return e.connect(m.Endpoints)
	case e.server:
		return nil
	case m.Address == "":
		return errors.New("the server cannot connect through cm; run the same version of verbena on both hosts")
	}
	return e.dial(c.ctx, m.Address)
}

// describe returns the message that lets the peer join e.
func describe(e *end) message {
	m := message{IWARP: e.iwarp}
	m.Buffer, _ = e.mr.Remote().MarshalBinary() // never fails
	switch {
	case !e.needsCredits():
	case e.server:
		m.Receives = len(e.receives)
	default:
		m.Credits, _ = e.credits.word.Remote().MarshalBinary()
	}
	for _, qp := range e.qps {
		m.Endpoints = append(m.Endpoints, qp.Endpoint())
	}
	return m
}
