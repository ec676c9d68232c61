package server

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/hashicorp/go-hclog"
	goplugin "github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"github.com/verbena/verbena/plugin/internal/protocol"
	"github.com/verbena/verbena/registry"
)

// grace is how long the devices have to close once the host has gone.
const grace = time.Second

// Run serves a driver until the host closes the inherited socket, or ends.
func Run(driver registry.Driver) error {
	if os.Getenv(protocol.Handshake.MagicCookieKey) != protocol.Handshake.MagicCookieValue {
		return fmt.Errorf("this is the Verbena driver %q, as a plugin of protocol version %d. A program has to load it:\n\tverbena devices --plugin %s",
			driver.Name, protocol.Version, os.Args[0])
	}
	if err := new(registry.Registry).Register(driver); err != nil {
		return err
	}
	socket, err := protocol.Socket(protocol.SocketFD)
	if err != nil {
		return fmt.Errorf("the socket to the host: %w", err)
	}
	// go-plugin replaces os.Stderr with a pipe that a crash would cut short.
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug})))
	logger := hclog.New(&hclog.LoggerOptions{Level: hclog.Error, Output: os.Stderr, DisableTime: true})

	s := &server{driver: driver, devices: map[uint64]*device{}}
	ended := make(chan error, 2)
	go func() {
		s.files.receive(socket)
		ended <- nil
	}()
	go func() {
		goplugin.Serve(&goplugin.ServeConfig{
			HandshakeConfig: protocol.Handshake, Plugins: protocol.Plugins(s), Logger: logger,
			GRPCServer: func(options []grpc.ServerOption) *grpc.Server {
				return grpc.NewServer(append(options, grpc.MaxRecvMsgSize(protocol.MaxMessage))...)
			},
		})
		ended <- errors.New("the gRPC server has stopped")
	}()
	err = <-ended
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		s.closeAll()
	}()
	select {
	case <-closed:
	case <-time.After(grace):
	}
	return err
}
