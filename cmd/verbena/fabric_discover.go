package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/verbena/verbena/internal/tool/fabric"
)

func newFabricDiscoverCommand(a *app) *cobra.Command {
	var format, diffFile string
	cmd := &cobra.Command{
		Use:   "discover",
		Short: "Find the nodes and links of the subnet",
		Long: `Sweeps the subnet by directed route, which needs no subnet manager and changes
nothing. The exit status is 1 if anything is unreachable, or if --diff finds a
difference.`,
		Example: `  verbena fabric discover --node-name-map names.map
  verbena fabric discover --json > known-good.json
  verbena fabric discover --diff known-good.json
  verbena fabric discover --format dot | dot -Tsvg > fabric.svg`,
		Args: cobra.NoArgs,
	}
	flags := addFabricFlags(cmd)
	cmd.Flags().StringVar(&format, "format", "table", "the `FORMAT`: table, json, dot (or graphviz), ibnetdiscover")
	cmd.Flags().StringVar(&diffFile, "diff", "", "print how the subnet differs from `FILE`: our JSON, or a file of ibnetdiscover or ibsim")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		format, err := fabricFormat(a, cmd, format, "table", "json", "dot", "graphviz", "ibnetdiscover")
		if err != nil {
			return err
		}
		if cmd.Flags().Changed("diff") && (diffFile == "" || format != "table" && format != "json") {
			return usagef("--diff takes a file, and prints a table or JSON")
		}
		old, err := readFabricFile("diff", diffFile, fabric.ParseTopology)
		if err != nil {
			return err
		}
		var topology *fabric.Topology
		var diff *fabric.Diff
		if err := flags.with(a, cmd, func(c *fabric.Client, names fabric.NameMap) error {
			if topology, err = c.Discover(cmd.Context()); err != nil {
				return err
			}
			if topology.Rename(names); old == nil {
				return nil
			}
			if diff, err = fabric.Compare(old, topology, names); err != nil {
				return usagef("--diff: %s: %w", diffFile, err)
			}
			return nil
		}); err != nil {
			return err
		}
		if err := printTopology(cmd, format, topology, diff); err != nil {
			return err
		}
		if err := reportUnreachable(cmd, topology); err != nil {
			return err
		}
		if diff != nil && diff.Count() > 0 {
			return errReported
		}
		return nil
	}
	return cmd
}

func printTopology(cmd *cobra.Command, format string, topology *fabric.Topology, diff *fabric.Diff) error {
	switch out := cmd.OutOrStdout(); {
	case diff != nil && format == "json":
		return printJSON(cmd, diff)
	case diff != nil:
		return fabric.WriteDiff(out, diff)
	case format == "json":
		return printJSON(cmd, topology)
	case format == "ibnetdiscover":
		return fabric.WriteNetfile(out, topology)
	case format == "table":
		return fabric.WriteTable(out, topology)
	default:
		return fabric.WriteGraphviz(out, topology)
	}
}

// reportUnreachable lists what a sweep missed, and fails if there is anything.
func reportUnreachable(cmd *cobra.Command, topology *fabric.Topology) error {
	if len(topology.Unreachable) == 0 {
		return nil
	}
	return errors.Join(fabric.WriteUnreachable(cmd.ErrOrStderr(), topology),
		fmt.Errorf("the sweep is incomplete: %d of its queries failed", len(topology.Unreachable)))
}
