// Package pingpong is either end of rdma-core's ibv_rc_pingpong and of its uc,
// ud and srq siblings. The ends swap addresses over TCP. The client then sends
// messages, one at a time on each queue pair, and the server sends each back.
package pingpong

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/verbena/verbena/internal/tool/rendezvous"
	"github.com/verbena/verbena/verbs"
)

// Limits.
const (
	MaxQPs    = 256     // ibv_srq_pingpong always sends this many addresses
	MaxMemory = 4 << 30 // for buffers: two messages for each QP, and one more
)

// Type says which of the C tools to be.
type Type string

// The types.
const (
	RC  Type = "rc"
	UC  Type = "uc"
	UD  Type = "ud"
	SRQ Type = "srq" // many RC QPs on one shared receive queue
)

var qpTypes = map[Type]verbs.QPType{RC: verbs.RC, UC: verbs.UC, UD: verbs.UD, SRQ: verbs.RC}

// Config describes one end. Both must agree on the first five fields, which the
// protocol does not carry.
type Config struct {
	Type       Type
	Size       int
	MTU        int // bytes; UD has the port's
	Iterations int // in all, not for each QP
	QPs        int // 1 unless Type is SRQ

	Server       bool
	Check        bool // compare what arrives with what was sent
	Source       rendezvous.Source
	ServiceLevel uint8
	Timeout      time.Duration // for each answer of the peer

	// Connected, if set, is told each pair of addresses before the first message.
	Connected func(local, remote verbs.Endpoint)
}

// Validate returns an error that names the first bad field.
func (c Config) Validate() error {
	switch {
	case qpTypes[c.Type] == 0:
		return fmt.Errorf("type %q is none of rc, uc, ud and srq", c.Type)
	case c.Size < 0 || c.Size > 1<<30:
		return fmt.Errorf("size %d is not between 0 and 1 GiB", c.Size)
	case c.MTU <= 0 || verbs.MTUFor(c.MTU).Bytes() != c.MTU:
		return fmt.Errorf("MTU %d is none of 256, 512, 1024, 2048 and 4096", c.MTU)
	case c.Iterations < 1:
		return fmt.Errorf("%d iterations are too few", c.Iterations)
	case c.QPs < 1 || c.QPs > MaxQPs:
		return fmt.Errorf("%d queue pairs are not between 1 and %d", c.QPs, MaxQPs)
	case c.QPs > 1 && c.Type != SRQ:
		return errors.New("only type srq has more than one queue pair")
	case int64(c.Size)*int64(2*c.QPs+1) > MaxMemory:
		return fmt.Errorf("%d queue pairs with messages of %d bytes need more than %d GiB", c.QPs, c.Size, MaxMemory>>30)
	case c.ServiceLevel > 15:
		return fmt.Errorf("service level %d is above 15", c.ServiceLevel)
	case c.Timeout <= 0:
		return fmt.Errorf("timeout %v is not positive", c.Timeout)
	}
	return nil
}

// Run plays one end, over conn and hca, and returns how long the messages took.
func Run(ctx context.Context, hca *verbs.Context, conn net.Conn, c Config) (time.Duration, error) {
	if err := c.Validate(); err != nil {
		return 0, err
	}
	c.Source = c.Source.Near(hca, conn)
	p := &player{Config: c}
	defer p.close()
	if err := p.open(hca); err != nil {
		return 0, err
	}
	if err := conn.SetDeadline(time.Now().Add(c.Timeout)); err != nil {
		return 0, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := p.meet(conn); err != nil {
		return 0, errors.Join(ctx.Err(), err)
	}
	start := time.Now()
	err := p.play(ctx)
	return time.Since(start), err
}

// meet swaps addresses. The server connects before it answers, so that the
// client may send as soon as it has connected too.
func (p *player) meet(conn net.Conn) error {
	count := 1
	if p.Type == SRQ {
		count = MaxQPs
	}
	local := make([]verbs.Endpoint, len(p.lanes))
	for i := range p.lanes {
		local[i] = p.lanes[i].qp.Endpoint()
	}
	if !p.Server {
		if err := writeAddresses(conn, local, count); err != nil {
			return err
		}
	}
	remote, err := readAddresses(conn, len(local), count)
	if err != nil {
		return err
	}
	if err := rendezvous.CheckReach(conn, local[0].GID, remote[0].GID); err != nil {
		return err
	}
	for i := range p.lanes {
		if err := p.connect(&p.lanes[i], remote[i]); err != nil {
			if remote[i].GID.IsZero() {
				return fmt.Errorf("%w (on RoCE, the C tools need -g)", err)
			}
			return err
		}
		if p.Connected != nil {
			p.Connected(local[i], remote[i])
		}
	}
	if !p.Server {
		_, err := io.WriteString(conn, done)
		return err
	}
	if err := writeAddresses(conn, local, count); err != nil {
		return err
	}
	var word [len(done)]byte
	if _, err := io.ReadFull(conn, word[:]); err != nil {
		return fmt.Errorf("the client left after the exchange of addresses: %w", err)
	}
	if string(word[:]) != done {
		return errors.New("the client is another type of pingpong")
	}
	return nil
}
