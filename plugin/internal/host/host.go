// Package host is the host's side of the control path: it starts a plugin,
// watches it, and opens its devices.
package host

import (
	"errors"
	"log/slog"
	"time"
)

// Config describes a binary to run.
type Config struct {
	Path string // absolute
	// Verify runs before each start.
	Verify  func() error
	Timeout time.Duration
	Logger  *slog.Logger
}

// The ways in which a binary can be unfit.
var (
	ErrNotPlugin = errors.New("not a Verbena driver plugin")
	ErrVersion   = errors.New("incompatible plugin")
)
