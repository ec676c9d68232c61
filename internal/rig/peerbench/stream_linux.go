package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/verbena/verbena/rsocket"
)

const (
	tcpNetwork     = "TCP"
	rsocketNetwork = "rsocket"

	grpcTest = "grpc"            // a unary call of requestSize bytes, for an answer of Size
	echoTest = "echo"            // a round trip on one connection
	dialTest = "dial-echo-close" // a round trip on a new connection, with no other open

	requestSize = 64
)

// A Stream is a worker's side of the probes that use a net.Conn. Both networks
// run the same code, with their default settings.
type Stream struct{}

// Calls describes a probe of one call at a time.
type Calls struct {
	Network, Test string
	Size          int
	Address       string // the server's
	Duration      time.Duration
}

func (c Calls) listen() (net.Listener, error) {
	if c.Network == tcpNetwork {
		return net.Listen("tcp", loopback+":0")
	}
	return rsocket.Listen(context.Background(), loopback+":0")
}

func (c Calls) dial(ctx context.Context, address string) (net.Conn, error) {
	if c.Network == tcpNetwork {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	return rsocket.Config{}.DialContext(ctx, "", address)
}

// Serve starts a server, which runs until the worker is killed.
func (Stream) Serve(c Calls, address *string) error {
	listener, err := c.listen()
	if err != nil {
		return err
	}
	*address = listener.Addr().String()
	if c.Test == grpcTest {
		server := grpc.NewServer()
		testpb.RegisterBenchmarkServiceServer(server, &answerer{body: bytes.Repeat([]byte{1}, c.Size)})
		go func() { log.Fatal(server.Serve(listener)) }()
		return nil
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				log.Fatal(err)
			}
			go echo(conn, c.Size)
		}
	}()
	return nil
}

type answerer struct {
	testpb.UnimplementedBenchmarkServiceServer
	body []byte
}

func (a *answerer) UnaryCall(context.Context, *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
	return &testpb.SimpleResponse{Payload: &testpb.Payload{Body: a.body}}, nil
}

// echo leaves it to the client to notice a failure.
func echo(conn net.Conn, size int) {
	defer conn.Close()
	buffer := make([]byte, size)
	for {
		n, err := conn.Read(buffer)
		if err != nil {
			return
		}
		if _, err := conn.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// Time returns the microseconds of one call.
func (Stream) Time(c Calls, us *float64) error {
	prepare := c.echoCall
	switch c.Test {
	case grpcTest:
		prepare = c.grpcCall
	case dialTest:
		prepare = c.dialCall
	}
	call, err := prepare()
	if err != nil {
		return err
	}
	*us, err = timeCalls(c.Duration, call)
	return err
}

func (c Calls) grpcCall() (func() error, error) {
	conn, err := grpc.NewClient("passthrough:///"+c.Address,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithContextDialer(c.dial))
	if err != nil {
		return nil, err
	}
	client := testpb.NewBenchmarkServiceClient(conn)
	request := &testpb.SimpleRequest{Payload: &testpb.Payload{Body: make([]byte, requestSize)}}
	return func() error {
		answer, err := client.UnaryCall(context.Background(), request)
		if n := len(answer.GetPayload().GetBody()); err == nil && n != c.Size {
			return fmt.Errorf("an answer has %d bytes, not %d", n, c.Size)
		}
		return err
	}, nil
}

func (c Calls) echoCall() (func() error, error) {
	conn, err := c.dial(context.Background(), c.Address)
	out, in := make([]byte, c.Size), make([]byte, c.Size)
	return func() error { return exchange(conn, out, in) }, err
}

func (c Calls) dialCall() (func() error, error) {
	out, in := make([]byte, c.Size), make([]byte, c.Size)
	return func() error {
		conn, err := c.dial(context.Background(), c.Address)
		if err != nil {
			return err
		}
		return errors.Join(exchange(conn, out, in), conn.Close())
	}, nil
}

// exchange sends a message that differs from the last, and checks its echo.
func exchange(conn net.Conn, out, in []byte) error {
	out[0]++
	if _, err := conn.Write(out); err != nil {
		return err
	}
	if _, err := io.ReadFull(conn, in); err != nil {
		return err
	}
	if !bytes.Equal(in, out) {
		return errors.New("the echo differs from what was sent")
	}
	return nil
}
