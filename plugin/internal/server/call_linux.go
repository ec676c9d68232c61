package server

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/plugin/internal/protocol"
)

func (s *server) Call(ctx context.Context, r *protocol.CallRequest) (*protocol.CallReply, error) {
	body, err := s.call(ctx, r)
	if len(body) > protocol.MaxBody {
		err = errors.Join(err, fmt.Errorf("the result of %s has %d bytes, and the limit is %d; return it in parts", r.GetMethod(), len(body), protocol.MaxBody))
		body = nil
	}
	return &protocol.CallReply{Body: body, Error: s.minor().EncodeError(err)}, nil
}

func (s *server) Wait(stream grpc.BidiStreamingServer[protocol.CallRequest, protocol.CallReply]) error {
	r, err := stream.Recv()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	go func() {
		defer cancel()
		_, _ = stream.Recv() // returns when the host closes its side, or the stream ends
	}()
	reply, _ := s.Call(ctx, r)
	return stream.Send(reply)
}

func (s *server) call(ctx context.Context, r *protocol.CallRequest) ([]byte, error) {
	files, err := s.files.take(ctx, r.GetFiles())
	if err != nil {
		return nil, err
	}
	defer closeAll(files)
	d := s.enter(r.GetDevice())
	if d == nil {
		return nil, iface.ErrRemoved
	}
	defer d.calls.Done()
	if int(r.GetInterface()) >= len(d.stubs) || d.stubs[r.GetInterface()].Methods[r.GetMethod()] == nil {
		return nil, fmt.Errorf("the plugin has no method %s: %w", r.GetMethod(), errors.ErrUnsupported)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(d.life, cancel)()
	for _, f := range d.BeforeCall {
		f()
	}
	body, err := d.stubs[r.GetInterface()].Methods[r.GetMethod()](ctx, r.GetBody(), files)
	if d.life.Err() != nil && errors.Is(err, context.Canceled) {
		err = iface.ErrRemoved // the device was closed under the call
	}
	return body, err
}

// enter counts a call of the device, if that is open.
func (s *server) enter(number uint64) *device {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := s.devices[number]
	if d != nil {
		d.calls.Add(1)
	}
	return d
}
