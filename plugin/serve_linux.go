package plugin

import (
	// The bridges of this module's interfaces, for hosts and plugins alike.
	_ "github.com/verbena/verbena/plugin/internal/cmbridge"
	_ "github.com/verbena/verbena/plugin/internal/madbridge"
	"github.com/verbena/verbena/plugin/internal/server"
	_ "github.com/verbena/verbena/plugin/internal/verbsbridge"
	"github.com/verbena/verbena/registry"
)

func serve(driver registry.Driver) error { return server.Run(driver) }
