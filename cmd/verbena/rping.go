package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"

	"github.com/spf13/cobra"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/internal/termtext"
	"github.com/verbena/verbena/internal/tool/rping"
	"github.com/verbena/verbena/registry"
)

type rpingCommand struct {
	*app
	server, client, persistent, verbose bool
	host, source                        string
	port                                uint16
	config                              rping.Config

	printing sync.Mutex // a persistent server has many clients at once
}

func newRpingCommand(a *app) *cobra.Command {
	r := &rpingCommand{app: a}
	cmd := &cobra.Command{
		Use:   "rping (-s | -c -a ADDRESS)",
		Short: "Connect by IP address and ping with RDMA reads and writes",
		Long: `Rping is either end of rdma-core's rping, and takes its flags. The other end may
be the C program. Without --device, the device is chosen by address.`,
		Example: `  verbena rping -s -a 127.0.0.1 &
  verbena rping -c -a 127.0.0.1 -C 10 -v -V`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return r.run(cmd) },
	}
	f := cmd.Flags()
	f.BoolVarP(&r.server, "server", "s", false, "be the server")
	f.BoolVarP(&r.client, "client", "c", false, "be the client")
	f.StringVarP(&r.host, "address", "a", "", "the server's `ADDRESS` (for a server, :: is all of the host's; default all hardware, and loopback)")
	f.StringVarP(&r.source, "source", "I", "", "the client's own `ADDRESS`")
	f.Uint16VarP(&r.port, "port", "p", rping.DefaultPort, "the server's `PORT`")
	f.IntVarP(&r.config.Count, "count", "C", 0, "send `N` pings (default until interrupted)")
	f.IntVarP(&r.config.Size, "size", "S", rping.DefaultSize, "the `BYTES` of a ping")
	f.BoolVarP(&r.config.Validate, "validate", "V", false, "check that each ping comes back unchanged")
	f.BoolVarP(&r.verbose, "verbose", "v", false, "print each ping")
	f.BoolVarP(&r.persistent, "persistent", "P", false, "serve any number of clients, until interrupted")
	return cmd
}

func (r *rpingCommand) run(cmd *cobra.Command) error {
	switch {
	case r.server == r.client:
		return usagef("give one of -s and -c")
	case r.client && r.host == "":
		return usagef("a client needs the server's address: -a ADDRESS")
	case r.config.Size < rping.MinSize || r.config.Size > rping.MaxSize:
		return usagef("-S is %d, and must be from %d to %d", r.config.Size, rping.MinSize, rping.MaxSize)
	case r.config.Count < 0:
		return usagef("-C is %d, and cannot be negative", r.config.Count)
	}
	options, err := r.options(cmd.Context())
	if err != nil {
		return err
	}
	if r.server {
		err = r.serve(cmd, options)
	} else {
		err = r.ping(cmd, options)
	}
	if errors.Is(err, cm.ErrInvalid) {
		return usageError{err}
	}
	return err
}

func (r *rpingCommand) options(ctx context.Context) ([]cm.Option, error) {
	options := []cm.Option{cm.WithRegistry(r.registry)}
	if r.source != "" {
		options = append(options, cm.WithLocalAddr(hostPort(r.source, 0)))
	}
	if r.device == "" {
		return options, nil
	}
	hca, err := r.openHCA(ctx)
	if err != nil {
		return nil, err
	}
	r.atExit = append(r.atExit, hca.Close)
	return append(options, cm.WithDevice(hca)), nil
}

func (r *rpingCommand) printer(cmd *cobra.Command, heading string) func([]byte) {
	if !r.verbose {
		return nil
	}
	out := cmd.OutOrStdout()
	if r.json {
		out = cmd.ErrOrStderr()
	}
	return func(text []byte) {
		r.printing.Lock()
		defer r.printing.Unlock()
		fmt.Fprintln(out, heading, termtext.Line(string(text)))
	}
}

func (r *rpingCommand) print(cmd *cobra.Command, result rping.Result) error {
	r.printing.Lock()
	defer r.printing.Unlock()
	if r.json {
		return printJSON(cmd, result)
	}
	fmt.Fprintf(cmd.OutOrStdout(), "%d pings with %s, %d bytes each way\n", result.Pings, result.Peer, result.Bytes)
	return nil
}

func (r *rpingCommand) ping(cmd *cobra.Command, options []cm.Option) error {
	r.config.OnPing = r.printer(cmd, "ping data:")
	result, err := rping.Client(cmd.Context(), hostPort(r.host, r.port), r.config, options...)
	// Without a count, an interrupt is the way to end.
	if err != nil && (r.config.Count > 0 || result.Pings == 0 || !errors.Is(err, context.Canceled)) {
		return err
	}
	return r.print(cmd, result)
}

// withoutNetworkDevices returns r's drivers, which then make up devices only for
// loopback. So a server that was given no address opens no UDP port to the network.
func withoutNetworkDevices(r *registry.Registry) (*registry.Registry, error) {
	restricted := new(registry.Registry)
	for _, d := range r.Drivers() {
		if forAddress := d.ForAddress; forAddress != nil {
			d.ForAddress = func(local, remote netip.Addr) (string, bool) {
				if !local.IsLoopback() && !local.IsUnspecified() {
					return "", false
				}
				return forAddress(local, remote)
			}
		}
		if err := restricted.Register(d); err != nil {
			return nil, err
		}
	}
	return restricted, nil
}

func (r *rpingCommand) serve(cmd *cobra.Command, options []cm.Option) error {
	ctx, cancel := context.WithCancel(cmd.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer cancel()
	if r.host == "" {
		local, err := withoutNetworkDevices(r.registry)
		if err != nil {
			return err
		}
		options = append(options, cm.WithRegistry(local))
	}
	listener, err := cm.Listen(ctx, hostPort(r.host, r.port), options...)
	if err != nil {
		return err
	}
	defer listener.Close()
	fmt.Fprintln(cmd.ErrOrStderr(), "listening on", listener.Addr())
	if r.host == "" && r.device == "" {
		fmt.Fprintln(cmd.ErrOrStderr(), "the userspace device hears only this host; for all of its addresses, add -a ::")
	}
	answer := func(request *cm.Request) error {
		result, err := rping.Serve(ctx, request, r.printer(cmd, "server ping data:"))
		if err != nil {
			return err
		}
		return r.print(cmd, result)
	}
	for {
		request, err := listener.Next(ctx)
		switch {
		case r.persistent && ctx.Err() != nil && err != nil:
			return nil
		case err != nil:
			return err
		case !r.persistent:
			// A second client is refused, not left waiting.
			return errors.Join(listener.Close(), answer(request))
		}
		clients.Go(func() {
			if err := answer(request); err != nil && ctx.Err() == nil {
				r.printing.Lock()
				defer r.printing.Unlock()
				fmt.Fprintf(cmd.ErrOrStderr(), "%v: %s\n", request.RemoteAddr(), termtext.Line(err.Error()))
			}
		})
	}
}
