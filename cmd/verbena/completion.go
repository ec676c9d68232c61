package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/verbena/verbena/conformance"
	"github.com/verbena/verbena/internal/termtext"
	"github.com/verbena/verbena/registry"
)

// flagValues completes flags, by their name, in whichever command has them.
var flagValues = map[string]cobra.CompletionFunc{
	"device":      completeDevice,
	"peer-device": completeDevice,
	"require": func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		return conformance.Capabilities(), cobra.ShellCompDirectiveNoFileComp
	},
}

// addCompletion adds "verbena completion". The root must have its output already,
// because cobra's command keeps the one that it finds.
func addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	for commands := []*cobra.Command{root}; len(commands) > 0; {
		cmd := commands[0]
		commands = slices.Concat(commands[1:], cmd.Commands())
		if cmd.Name() == "completion" {
			// A shell that sources the answer to a mistyped name must not get the help.
			cmd.Args, cmd.RunE = cobra.ArbitraryArgs, runGroup
		}
		for name, complete := range flagValues {
			if cmd.Flag(name) != nil {
				_ = cmd.RegisterFlagCompletionFunc(name, complete) // an inherited flag has it already
			}
		}
	}
}

// completeDevice lists devices without opening them, and starts no plugin.
func completeDevice(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	infos, _ := registry.Default.Devices(cmd.Context()) // a driver that fails has nothing to suggest
	names := []string{"hardware"}
	for _, info := range infos {
		names = append(names, termtext.Line(info.Name), termtext.Line(info.FullName()))
	}
	slices.Sort(names)
	return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
}
