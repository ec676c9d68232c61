package main

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/verbena/verbena/internal/tool/perf"
)

type perfCommand struct {
	*app
	meeting
	config     perf.Config
	sizes      string
	listen     bool
	peerDevice string
	ownPeer    bool // this process is another's peer, on standard input and output

	results []perf.Result
}

func newPerfCommand(a *app) *cobra.Command {
	p := &perfCommand{app: a}
	cmd := &cobra.Command{
		Use:   "perf TEST [HOST]",
		Short: "Measure latency, bandwidth or message rate",
		Long: `Perf measures a reliable connection between two processes. It starts the second
itself, unless it is given the HOST of a "verbena perf --listen". That server
runs whatever its one client asks for.

Tests:
  send-lat, write-lat          half a round trip
  read-lat, atomic-lat         the whole operation
  send-bw, write-bw, read-bw   payload in one direction; a GB is 10^9 bytes
  send-rate                    send-bw with small messages, posted in batches`,
		Example: `  verbena perf send-lat
  verbena perf write-bw --sizes 4K..1M --verify
  verbena perf send-rate --device rxe:path=udp --json

  # Between two hosts:
  verbena perf --listen -d rxe:addr=192.0.2.2
  verbena perf read-bw --size 1M -d rxe:addr=192.0.2.1 192.0.2.2`,
		Args: cobra.MaximumNArgs(2),
		RunE: p.run,
	}
	for _, test := range perf.Tests {
		cmd.ValidArgs = append(cmd.ValidArgs, string(test))
	}
	p.addFlags(cmd)
	f, c := cmd.Flags(), &p.config
	f.VarP((*sizeFlag)(&c.Size), "size", "s", "the size of a message (default 64K for bandwidth, else 8)")
	f.StringVar(&p.sizes, "sizes", "", "sweep a `LIST` of sizes and doubling ranges, such as 8,100,4K..1M")
	f.DurationVarP(&c.Duration, "duration", "D", time.Second, "how long to measure each size")
	f.Int64VarP(&c.Iterations, "iters", "n", 0, "measure this `NUMBER` of messages instead")
	f.IntVar(&c.Depth, "depth", 0, "the `NUMBER` of messages in flight (default 128, or 512 for send-rate, up to 16 MiB)")
	f.IntVar(&c.Batch, "batch", 0, "the `NUMBER` of messages in one post (default 1, or 64 for send-rate)")
	f.IntVar(&c.Signal, "signal", 0, "signal one message in this `NUMBER`, a multiple of --batch (default the last of each batch)")
	f.IntVarP(&c.QPs, "qps", "q", 1, "the `NUMBER` of queue pairs, which take batches in turn")
	f.IntVarP(&c.MTU, "mtu", "m", 0, "the path MTU in `BYTES` (default the largest that both ports carry)")
	f.BoolVar(&c.Verify, "verify", false, "check every byte of every message, which slows the test")
	f.BoolVarP(&c.Events, "events", "e", false, "sleep until completions come, instead of polling")
	f.BoolVarP(&c.CM, "cm", "R", false, "connect through the connection manager, as on iWARP it always does")
	f.BoolVar(&p.listen, "listen", false, "be the server for one client")
	f.StringVar(&p.peerDevice, "peer-device", "", "the device `NAME` for the peer that perf starts (default as --device)")
	f.BoolVar(&p.ownPeer, ownPeerFlag, false, "")
	f.Lookup(ownPeerFlag).Hidden = true
	cmd.MarkFlagsMutuallyExclusive("size", "sizes")
	cmd.MarkFlagsMutuallyExclusive("duration", "iters")
	return cmd
}

func (p *perfCommand) run(cmd *cobra.Command, args []string) error {
	switch {
	case p.listen && len(args) == 2:
		return usagef("--listen takes no host; for the address to listen on, use --bind")
	case p.peerDevice != "" && (p.listen || len(args) == 2):
		return usagef("--peer-device is only for the peer that perf starts itself")
	case p.ownPeer:
		return p.serveParent(cmd)
	case p.listen && len(args) == 0:
		return p.serve(cmd)
	case len(args) == 0:
		return usagef("name a test: one of %v", perf.Tests)
	}
	configs, err := p.plan(cmd, perf.Test(strings.ReplaceAll(strings.ToLower(args[0]), "_", "-")))
	switch {
	case err != nil:
		return usageError{err}
	case p.listen:
		return p.serve(cmd)
	}
	return p.measure(cmd, configs, args[1:])
}

// plan returns a valid configuration for each size.
func (p *perfCommand) plan(cmd *cobra.Command, test perf.Test) (configs []perf.Config, err error) {
	sizes := []int{test.DefaultSize()}
	if cmd.Flags().Changed("size") {
		sizes[0] = p.config.Size
	} else if cmd.Flags().Changed("sizes") {
		if sizes, err = parseSizes(p.sizes); err != nil {
			return nil, fmt.Errorf("--sizes: %w", err)
		}
	}
	for _, size := range sizes {
		c := p.config
		c.Test, c.Size = test, size
		if err := c.Validate(); err != nil {
			return nil, err
		}
		configs = append(configs, c)
	}
	return configs, nil
}

func (p *perfCommand) measure(cmd *cobra.Command, configs []perf.Config, host []string) error {
	hca, err := p.openHCA(cmd.Context())
	if err != nil {
		return err
	}
	defer hca.Close()
	var conn io.ReadWriteCloser
	if len(host) > 0 {
		conn, err = p.dial(cmd, host[0])
	} else {
		conn, err = p.startPeer(cmd)
	}
	if err != nil {
		return err
	}
	client := perf.NewClient(cmd.Context(), hca, conn, p.source())
	for _, c := range configs {
		var r perf.Result
		if r, err = client.Measure(c); err != nil {
			err = fmt.Errorf("%s of %d bytes: %w", c.Test, c.Size, err)
			break
		}
		p.report(cmd, r)
	}
	// A peer that could not start has said why, which is more use than its absence.
	if failure, ok := errors.AsType[*peerFailure](client.Close()); ok && cmd.Context().Err() == nil {
		err = failure
	}
	return errors.Join(err, p.finish(cmd, p.sizes != ""))
}

func (p *perfCommand) serve(cmd *cobra.Command) error {
	hca, err := p.openHCA(cmd.Context())
	if err != nil {
		return err
	}
	defer hca.Close()
	conn, err := p.accept(cmd)
	if err != nil {
		return err
	}
	err = perf.Serve(cmd.Context(), hca, conn, p.source(), func(r perf.Result) { p.report(cmd, r) })
	if err == nil && len(p.results) == 0 {
		return errors.New("the client left without running a test")
	}
	return errors.Join(err, p.finish(cmd, len(p.results) > 1))
}

// report prints a row as soon as it is known.
func (p *perfCommand) report(cmd *cobra.Command, r perf.Result) {
	first := len(p.results) == 0
	if p.results = append(p.results, r); p.json {
		return
	}
	head, row := fmt.Sprintf("%-10s %10s %11s", "test", "bytes", "messages"), fmt.Sprintf("%-10s %10d %11d", r.Test, r.Size, r.Messages)
	if r.Latency != nil {
		head += fmt.Sprintf(" %10s %10s %10s %10s", "mean µs", "p50 µs", "p99 µs", "max µs")
		row += fmt.Sprintf(" %10.2f %10.2f %10.2f %10.2f", r.Mean, r.P50, r.P99, r.Max)
	} else {
		head += fmt.Sprintf(" %10s %10s", "GB/s", "Mmsg/s")
		row += fmt.Sprintf(" %10.4f %10.4f", r.GBPerSecond, r.MmsgPerSecond)
	}
	if r.Verified {
		row += "  verified"
	}
	if first {
		fmt.Fprintln(cmd.OutOrStdout(), head)
	}
	fmt.Fprintln(cmd.OutOrStdout(), row)
}

// finish prints the JSON, which for a sweep that failed holds the sizes before.
func (p *perfCommand) finish(cmd *cobra.Command, sweep bool) error {
	switch {
	case !p.json || len(p.results) == 0:
		return nil
	case sweep:
		return printJSON(cmd, p.results)
	}
	return printJSON(cmd, p.results[0])
}
