//go:build !linux

package plugin

import (
	"errors"

	"github.com/verbena/verbena/registry"
)

func serve(registry.Driver) error { return errors.New("plugins need Linux") }
