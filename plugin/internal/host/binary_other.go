//go:build !linux

package host

import (
	"context"
	"errors"
	"fmt"

	"github.com/verbena/verbena/registry"
)

// Binary is a plugin. There are none on this system, since Start fails.
type Binary struct{}

// Start fails.
func Start(context.Context, Config) (*Binary, error) {
	return nil, fmt.Errorf("plugins need Linux: %w", errors.ErrUnsupported)
}

func (*Binary) Path() string            { return "" }
func (*Binary) PID() int                { return 0 }
func (*Binary) Close()                  {}
func (*Binary) Driver() registry.Driver { return registry.Driver{} }
