package main

import (
	"context"
	"errors"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/verbena/verbena/plugin"
)

// addPluginFlags adds --plugin. Child processes get it with the other global
// flags, and start plugins of their own.
func addPluginFlags(a *app, root *cobra.Command) {
	var paths []string
	var options plugin.Options
	f := root.PersistentFlags()
	f.StringArrayVar(&paths, "plugin", nil, "load the driver binary at `PATH`, or a directory of them, as the devices plugin:NAME; may be repeated")
	f.StringArrayVar(&options.SHA256, "plugin-sha256", nil, "run a plugin only if it has this `CHECKSUM`; may be repeated")
	f.DurationVar(&options.Timeout, "plugin-timeout", 0, "kill a plugin that has not answered a call within `DURATION` (default 10s)")

	a.beforeRun = append(a.beforeRun, func(cmd *cobra.Command) error {
		if len(paths) == 0 {
			if len(options.SHA256) > 0 || options.Timeout != 0 {
				return usagef("--plugin-sha256 and --plugin-timeout need --plugin")
			}
			return nil
		}
		options.Registry, options.Logger = a.registry, slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
		host, err := plugin.Load(cmd.Context(), options, paths...)
		switch {
		case errors.Is(err, context.Canceled):
			return err
		case err != nil:
			return usageError{err}
		}
		a.atExit = append(a.atExit, host.Close)
		return nil
	})
}
