package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/verbena/verbena/internal/tool/fabric"
)

type counterFlags struct {
	format                          string
	all, nonzero, errorsOnly, reset bool
}

func newFabricCountersCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "counters",
		Short: "Read or reset the performance counters of ports",
		Long: `Reads the counters of a port, by default the local one; of every port of a switch;
or of the whole subnet. They have 64 bits wherever the port supports that. The
exit status is 1 if a port did not answer.`,
		Example: `  verbena fabric counters --lid 7 --port 12
  verbena fabric counters --all --errors --nonzero
  verbena fabric counters --all --format prometheus`,
		Args: noFabricArgs,
	}
	var f counterFlags
	flags, sel := addFabricFlags(cmd), addSelectorFlags(cmd)
	addGIDSelectorFlag(cmd, sel)
	cmd.Flags().StringVar(&f.format, "format", "table", "the `FORMAT`: table, json, prometheus")
	cmd.Flags().BoolVar(&f.all, "all", false, "every port of the subnet")
	cmd.Flags().BoolVar(&f.nonzero, "nonzero", false, "leave out counters that are zero, and ports that have no others")
	cmd.Flags().BoolVar(&f.errorsOnly, "errors", false, "leave out the counters of traffic")
	cmd.Flags().BoolVar(&f.reset, "reset", false, "clear the counters that are shown, after reading them")
	cmd.MarkFlagsMutuallyExclusive("all", "lid", "guid", "route", "gid")
	cmd.MarkFlagsMutuallyExclusive("all", "port")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		format, err := fabricFormat(a, cmd, f.format, "table", "json", "prometheus")
		if err != nil {
			return err
		}
		var report *fabric.CounterReport
		topology := new(fabric.Topology)
		err = flags.with(a, cmd, func(c *fabric.Client, names fabric.NameMap) (err error) {
			report, err = f.read(cmd.Context(), c, *sel, names, topology)
			if err == nil && f.reset {
				err = c.ResetCounters(cmd.Context(), report)
			}
			return err
		})
		// If a reset was interrupted, what had been read exists nowhere else.
		if report == nil {
			return err
		}
		return errors.Join(err, printCounters(cmd, format, report), reportUnreachable(cmd, topology), report.Err())
	}
	return cmd
}

// read returns the counters to show. If it sweeps, it fills in the topology.
func (f *counterFlags) read(ctx context.Context, c *fabric.Client, sel fabric.Selector, names fabric.NameMap, topology *fabric.Topology) (*fabric.CounterReport, error) {
	var report *fabric.CounterReport
	if f.all {
		found, err := c.Discover(ctx)
		if err != nil {
			return nil, err
		}
		found.Rename(names)
		*topology, report = *found, fabric.AllPorts(found)
	} else {
		var err error
		if report, err = c.SelectPorts(ctx, sel, names); err != nil {
			return nil, err
		}
	}
	if err := c.ReadCounters(ctx, report); err != nil {
		return nil, fmt.Errorf("read counters: %w", err)
	}
	report.Filter(f.nonzero, f.errorsOnly)
	return report, nil
}

func printCounters(cmd *cobra.Command, format string, report *fabric.CounterReport) error {
	switch format {
	case "json":
		return printJSON(cmd, report)
	case "prometheus":
		return fabric.WritePrometheus(cmd.OutOrStdout(), report)
	default:
		return fabric.WriteCounters(cmd.OutOrStdout(), report)
	}
}
