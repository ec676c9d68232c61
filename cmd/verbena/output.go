package main

import (
	"io"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/verbena/verbena/internal/termtext"
)

// Results go to cmd.OutOrStdout, and with --json nothing else does. Progress
// goes to cmd.ErrOrStderr. Text from a device or a peer passes through
// termtext.Line on its way to either, unless printJSON escapes it.

func addJSONFlag(a *app, root *cobra.Command) {
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print the results as JSON, and nothing else, on standard output")
}

// printJSON prints a command's results.
func printJSON[T any](cmd *cobra.Command, results T) error {
	return termtext.WriteJSON(cmd.OutOrStdout(), results)
}

// newTable returns a writer that aligns tab-separated columns when flushed.
func newTable(w io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(w, 0, 0, 2, ' ', 0) }
