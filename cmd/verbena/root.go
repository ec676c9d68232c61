package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/verbena/verbena/internal/termtext"
	"github.com/verbena/verbena/registry"
)

// app is the state of one run of the command.
type app struct {
	device string // --device
	json   bool   // --json

	// registry starts with the imported drivers. What a run adds stays its own.
	registry *registry.Registry

	beforeRun []func(*cobra.Command) error // once the command line is known to be good
	atExit    []func() error               // last first, however the command ends
	running   bool                         // so an error is no longer about usage
}

// run runs a command line and returns the exit status.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{registry: new(registry.Registry)}
	root := a.newRoot()
	root.SetArgs(append([]string{}, args...)) // cobra takes nil for os.Args
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	addCompletion(root)

	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !a.running {
		err = usageError{err}
	}
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	var cleanup error
	for _, f := range slices.Backward(a.atExit) {
		cleanup = errors.Join(cleanup, f())
	}
	for _, e := range []error{err, cleanup} {
		if e != nil && !errors.Is(e, errReported) {
			fmt.Fprintln(stderr, "verbena:", termtext.Lines(e.Error()))
		}
	}
	if _, ok := errors.AsType[usageError](err); ok {
		fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	}
	return exitStatus(errors.Join(err, cleanup))
}

func (a *app) newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "verbena",
		Short: "List, test and measure RDMA devices",
		Long: `Verbena lists, tests and measures RDMA devices. With no RDMA hardware it uses
its own RoCEv2 device in userspace, which needs no privilege.

Exit status: 0 for success, 1 for a failed test or transfer, 2 for wrong usage
or no such device.`,
		Example: `  verbena devices -v
  verbena conform
  verbena perf write-bw --size 1M`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	for _, add := range globalOptions {
		add(a, root)
	}
	for _, newCommand := range subcommands {
		root.AddCommand(newCommand(a))
	}
	a.prepare(root)
	return root
}

// prepare gives cmd and all below it the behaviour that they share.
func (a *app) prepare(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		a.prepare(sub)
	}
	work := cmd.RunE
	if work == nil {
		// Left alone, cobra answers a mistyped subcommand with help and success.
		cmd.Args, cmd.RunE = cobra.ArbitraryArgs, runGroup
		return
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		a.running = true
		for _, d := range registry.Default.Drivers() {
			if err := a.registry.Register(d); err != nil {
				return err
			}
		}
		for _, f := range a.beforeRun {
			if err := f(cmd); err != nil {
				return err
			}
		}
		return work(cmd, args)
	}
}

func runGroup(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return cmd.Help()
	}
	cmd.SuggestionsMinimumDistance = 2
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return usagef("unknown command %q: did you mean %s?", args[0], strings.Join(near, " or "))
	}
	return usagef("unknown command %q", args[0])
}
