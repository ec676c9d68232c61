package main

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// givenFlags spells the flags of this command line again, less those named. It
// includes the global ones, whatever they are.
func givenFlags(cmd *cobra.Command, except ...string) []string {
	var args []string
	cmd.Flags().Visit(func(f *pflag.Flag) {
		values := []string{f.Value.String()}
		if list, ok := f.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			if !slices.Contains(except, f.Name) {
				args = append(args, "--"+f.Name+"="+value)
			}
		}
	})
	return args
}

// workerCommand returns the maker of child processes, which are this program.
func (c *conformCommand) workerCommand(cmd *cobra.Command) (func() *exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("finding this program to run the cases in (--in-process does without): %w", err)
	}
	args := append([]string{cmd.Name(), "--worker"}, givenFlags(cmd)...)
	return func() *exec.Cmd { return exec.Command(self, args...) }, nil
}

// rerun returns the maker of command lines that run one case as this run does.
func (c *conformCommand) rerun(cmd *cobra.Command) func(id string) string {
	args := givenFlags(cmd, "run", "json", "junit", "html", "measure", "verbose", "seed")
	if name := os.Getenv("VERBENA_DEVICE"); name != "" && c.app.device == "" {
		args = append(args, "--device="+name)
	}
	return func(id string) string {
		words := []string{cmd.CommandPath()}
		for _, arg := range append(slices.Clone(args), fmt.Sprint("--seed=", c.seed), "--run=^"+regexp.QuoteMeta(id)+"$") {
			flag, value, _ := strings.Cut(arg, "=")
			words = append(words, flag+"="+shellQuote(value))
		}
		return strings.Join(words, " ")
	}
}

var shellWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

func shellQuote(s string) string {
	if shellWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
