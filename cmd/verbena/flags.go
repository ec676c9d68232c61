package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// givenFlags spells again, for another process, the flags of this command line
// that keep accepts. The global ones are among them, whatever they are.
func givenFlags(cmd *cobra.Command, keep func(name string) bool) []string {
	var args []string
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if !keep(f.Name) {
			return
		}
		values := []string{f.Value.String()}
		if list, ok := f.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			args = append(args, "--"+f.Name+"="+value)
		}
	})
	return args
}
