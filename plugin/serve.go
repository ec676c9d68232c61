package plugin

import (
	"fmt"
	"os"

	"github.com/verbena/verbena/registry"
)

// Serve is the whole main function of a plugin. It serves the driver to the
// program that started this one, and exits when that is done with it.
//
// What the driver logs through the default loggers of packages slog and log, or
// prints after Serve was called, reaches the host's logger. Nothing may be
// printed to standard output before.
func Serve(driver registry.Driver) {
	stderr := os.Stderr // serving replaces it
	if err := serve(driver); err != nil {
		fmt.Fprintln(stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}
