package server

import (
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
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
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug})))

	s := &server{driver: driver, devices: map[uint64]*device{}, connected: restorer()}
	ended := make(chan error, 2)
	go func() {
		s.files.receive(socket)
		ended <- nil
	}()
	go func() {
		// Serve tells why it fails only to its logger.
		var complaints strings.Builder
		logger := hclog.New(&hclog.LoggerOptions{Level: hclog.Error, Output: &complaints, DisableTime: true})
		goplugin.Serve(&goplugin.ServeConfig{
			HandshakeConfig: protocol.Handshake, Plugins: protocol.Plugins(s), Logger: logger,
			GRPCServer: func(options []grpc.ServerOption) *grpc.Server {
				return grpc.NewServer(append(options, grpc.MaxRecvMsgSize(protocol.MaxMessage))...)
			},
		})
		ended <- fmt.Errorf("the gRPC server has stopped: %s", strings.TrimSpace(complaints.String()))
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

// restorer returns a function that undoes what go-plugin does to the process. It may
// run once the server does.
//
// go-plugin replaces os.Stdout and os.Stderr with pipes that it empties over gRPC,
// which loses what is printed just before a crash. And a child of the driver would
// inherit variables which make it take itself for a plugin, and listen in a directory
// that has gone.
func restorer() func() {
	stdout, stderr := os.Stdout, os.Stderr
	return sync.OnceFunc(func() {
		os.Stdout, os.Stderr = stdout, stderr
		for _, name := range []string{
			protocol.Handshake.MagicCookieKey, goplugin.EnvUnixSocketDir, "PLUGIN_PROTOCOL_VERSIONS", "PLUGIN_MIN_PORT", "PLUGIN_MAX_PORT",
		} {
			_ = os.Unsetenv(name) // never fails on Linux
		}
	})
}
