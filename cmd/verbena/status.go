package main

import (
	"errors"
	"fmt"

	launcher "github.com/verbena/verbena/internal/tool/run"
	"github.com/verbena/verbena/registry"
)

// Exit statuses.
const (
	statusOK     = 0
	statusFailed = 1 // a test or a transfer failed
	statusUsage  = 2 // wrong usage, or no such device

	// As in a shell, for the program of "verbena run".
	statusCannotRun = 126
	statusNotFound  = 127
)

// errReported ends a command with statusFailed and no message, for when its
// results already say what failed.
var errReported = errors.New("failed")

// A usageError is the fault of the command line.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// usagef is like fmt.Errorf, for an error that ends the command with statusUsage.
func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func exitStatus(err error) int {
	_, usage := errors.AsType[usageError](err)
	switch {
	case err == nil:
		return statusOK
	case usage, errors.Is(err, registry.ErrNoDevice), errors.Is(err, registry.ErrBadName):
		return statusUsage
	case errors.Is(err, launcher.ErrCannotRun):
		return statusCannotRun
	case errors.Is(err, launcher.ErrNotFound):
		return statusNotFound
	default:
		return statusFailed
	}
}
