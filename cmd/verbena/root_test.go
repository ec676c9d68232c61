package main

import (
	"errors"
	"fmt"
	"runtime"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"

	"github.com/verbena/verbena/registry"
)

func TestWrongUsage(t *testing.T) {
	for message, args := range map[string][]string{
		"did you mean version?":  {"verzion"},
		"unknown flag: --colour": {"version", "--colour"},
		`"extra"`:                {"version", "extra"},
		`unknown flag: --\x1b[H`: {"version", "--\x1b[H"},
	} {
		o := runVerbena(t, args...)
		assert.Equal(t, statusUsage, o.status, args)
		assert.Contains(t, o.stderr, message)
		assert.Contains(t, o.stderr, "--help")
		assert.Empty(t, o.stdout)
	}
}

func TestExitStatus(t *testing.T) {
	assert.Equal(t, 0, exitStatus(nil))
	assert.Equal(t, 1, exitStatus(errors.New("retry exceeded")))
	assert.Equal(t, 1, exitStatus(errReported))
	assert.Equal(t, 2, exitStatus(fmt.Errorf("open: %w", registry.ErrNoDevice)))
	assert.Equal(t, 2, exitStatus(fmt.Errorf("size: %w", usagef("too large"))))
}

func TestHelpShowsExamples(t *testing.T) {
	o := runVerbena(t)
	assert.Equal(t, statusOK, o.status)
	assert.Contains(t, o.stdout, "Examples:")

	var check func(*cobra.Command)
	check = func(cmd *cobra.Command) {
		if !cmd.HasSubCommands() && !cmd.Hidden {
			assert.Contains(t, cmd.Example, "verbena ", "%s has no example", cmd.CommandPath())
		}
		// Merging the global flags panics if a shorthand is taken twice.
		assert.NotEmpty(t, cmd.UsageString())
		for _, sub := range cmd.Commands() {
			check(sub)
		}
	}
	check(new(app).newRoot())
}

func TestVersion(t *testing.T) {
	assert.Contains(t, runVerbena(t, "version").stdout, runtime.Version())
	assert.Equal(t, runtime.Version(), decodeJSON[map[string]string](t, runVerbena(t, "version", "--json"))["go"])
}
