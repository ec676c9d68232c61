// Package rping is both ends of rdma-core's rping.
//
// In each ping the client sends the descriptor of a buffer, which the server
// reads, and then that of another, into which the server writes it back. The
// server sends a message after each step.
//
//	result, err := rping.Client(ctx, "192.0.2.1:7174", rping.Config{Count: 10, Size: 64})
package rping

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/verbs"
)

// The defaults and limits of rping.
const (
	DefaultPort = 7174
	DefaultSize = 64
	MinSize     = 26
	MaxSize     = 65535
)

// A descriptor is an address (8 bytes), a key (4) and a size (4), big-endian.
const descriptorLen = 16

// Config describes a client.
type Config struct {
	Count    int // 0 is until the context ends
	Size     int
	Validate bool
	OnPing   func(text []byte) // if set, is given each ping as it came back
}

// Result says what was done, also beside an error.
type Result struct {
	Peer  string `json:"peer"`
	Pings int    `json:"pings"`
	Bytes int64  `json:"bytes"` // each way
}

// link is a QP that has one request in flight, and one receive posted.
type link struct {
	conn     *cm.Conn
	qp       *verbs.QP
	messages *verbs.MR // the one received, then the one sent
	data     *verbs.MR
}

func newLink(create func(verbs.QPConfig) (*verbs.QP, error), size int, access verbs.Access) (l link, err error) {
	if l.qp, err = create(verbs.QPConfig{SendDepth: 4, RecvDepth: 4}); err != nil {
		return l, err
	}
	if l.messages, err = l.qp.PD().Alloc(2*descriptorLen, verbs.LocalWrite); err != nil {
		return l, err
	}
	if l.data, err = l.qp.PD().Alloc(size, access); err != nil {
		return l, err
	}
	return l, l.expect()
}

func (l link) expect() error {
	_, err := l.qp.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{l.messages.Slice(0, descriptorLen)}})
	return err
}

func (l link) wait(ctx context.Context, cq *verbs.CQ) (verbs.WC, error) {
	var wcs [1]verbs.WC
	if _, err := cq.Wait(ctx, wcs[:]); err != nil || wcs[0].Err() == nil {
		return wcs[0], err
	}
	if cause := l.qp.Err(); cause != nil {
		return wcs[0], cause
	}
	return wcs[0], cm.ErrDisconnected
}

func (l link) do(ctx context.Context, wr verbs.SendWR) error {
	if _, err := l.qp.PostSend(wr); err != nil {
		return err
	}
	// Some devices never complete a request that is posted after the end.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-l.conn.Done():
			cancel(l.conn.Err())
		case <-ctx.Done():
		}
	}()
	_, err := l.wait(ctx, l.qp.SendCQ())
	if errors.Is(err, context.Canceled) {
		return context.Cause(ctx)
	}
	return err
}

func (l link) send(ctx context.Context, r verbs.RemoteBuffer) error {
	b := l.messages.Bytes()[descriptorLen:]
	binary.BigEndian.PutUint64(b, r.Addr)
	binary.BigEndian.PutUint32(b[8:], r.RKey)
	binary.BigEndian.PutUint32(b[12:], uint32(r.Length))
	return l.do(ctx, verbs.SendWR{Op: verbs.OpSend, SGL: []verbs.SGE{l.messages.SliceOf(b)}})
}

func (l link) receive(ctx context.Context) (r verbs.RemoteBuffer, err error) {
	wc, err := l.wait(ctx, l.qp.RecvCQ())
	if err != nil {
		return r, err
	}
	if wc.Len != descriptorLen {
		return r, fmt.Errorf("the peer is not rping: it sent %d bytes, not %d", wc.Len, descriptorLen)
	}
	b := l.messages.Bytes()
	r = verbs.RemoteBuffer{Addr: binary.BigEndian.Uint64(b), RKey: binary.BigEndian.Uint32(b[8:]), Length: uint64(binary.BigEndian.Uint32(b[12:]))}
	return r, l.expect()
}

// Client pings the server at address.
func Client(ctx context.Context, address string, config Config, options ...cm.Option) (result Result, err error) {
	route, err := cm.Resolve(ctx, address, options...)
	if err != nil {
		return result, err
	}
	defer route.Close()
	result.Peer = route.RemoteAddr().String()
	l, err := newLink(route.CreateQP, 2*config.Size, verbs.LocalWrite|verbs.RemoteRead|verbs.RemoteWrite)
	if err != nil {
		return result, err
	}
	conn, err := route.Connect(ctx, l.qp, cm.WithReadDepths(1, 1))
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	l.conn = conn

	source, sink := l.data.Bytes()[:config.Size], l.data.Bytes()[config.Size:]
	for ; config.Count == 0 || result.Pings < config.Count; result.Pings++ {
		fill(source, result.Pings)
		for _, at := range []int{0, config.Size} {
			if err = l.send(ctx, l.data.Remote().Slice(at, config.Size)); err == nil {
				_, err = l.receive(ctx)
			}
			if err != nil {
				return result, fmt.Errorf("ping %d: %w", result.Pings, err)
			}
		}
		if config.Validate && !bytes.Equal(source, sink) {
			return result, fmt.Errorf("ping %d came back changed", result.Pings)
		}
		result.Bytes += int64(config.Size)
		report(config.OnPing, sink)
	}
	return result, ctx.Err()
}

// fill writes rping's text: a heading, the characters from A to z starting one
// later each time, and a NUL.
func fill(b []byte, ping int) {
	const first, count = 'A', 'z' - 'A' + 1
	rest := b[copy(b, fmt.Sprintf("rdma-ping-%d: ", ping)):]
	for i := range rest {
		rest[i] = byte(first + (ping+i)%count)
	}
	b[len(b)-1] = 0
}

func report(onPing func([]byte), data []byte) {
	if onPing != nil {
		text, _, _ := bytes.Cut(data, []byte{0})
		onPing(text)
	}
}

// Serve accepts a request, and answers its pings until the client disconnects.
func Serve(ctx context.Context, request *cm.Request, onPing func(text []byte)) (result Result, err error) {
	defer request.Close()
	result.Peer = request.RemoteAddr().String()
	device, err := request.Context().QueryDevice()
	if err != nil {
		return result, err
	}
	access := verbs.LocalWrite
	if device.Features&verbs.FeatureIWARP != 0 {
		access |= verbs.RemoteWrite // which the destination of a read needs
	}
	l, err := newLink(request.CreateQP, MaxSize, access)
	if err != nil {
		return result, err
	}
	conn, err := request.Accept(ctx, l.qp, cm.WithReadDepths(1, 1))
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	l.conn = conn
	for {
		source, err := l.receive(ctx)
		if err == nil {
			if err := l.echo(ctx, source, onPing); err != nil {
				return result, fmt.Errorf("ping %d: %w", result.Pings, err)
			}
			result.Pings++
			result.Bytes += int64(source.Length)
			// The client may disconnect before our device has its ACK for this.
			err = l.send(ctx, verbs.RemoteBuffer{})
		}
		if errors.Is(err, cm.ErrDisconnected) {
			return result, nil
		}
		if err != nil {
			return result, err
		}
	}
}

func (l link) echo(ctx context.Context, source verbs.RemoteBuffer, onPing func([]byte)) error {
	if source.Length == 0 || source.Length > MaxSize {
		return fmt.Errorf("the client offers %d bytes, and rping takes 1 to %d", source.Length, MaxSize)
	}
	data := []verbs.SGE{l.data.Slice(0, int(source.Length))}
	if err := l.do(ctx, verbs.SendWR{Op: verbs.OpRead, SGL: data, Remote: source}); err != nil {
		return err
	}
	report(onPing, l.data.Bytes()[:source.Length])
	if err := l.send(ctx, verbs.RemoteBuffer{}); err != nil {
		return err
	}
	sink, err := l.receive(ctx)
	if err != nil {
		return err
	}
	return l.do(ctx, verbs.SendWR{Op: verbs.OpWrite, SGL: data, Remote: sink})
}
