package main

import (
	"io"

	"github.com/spf13/cobra"

	launcher "github.com/verbena/verbena/internal/tool/run"
)

type runOptions struct {
	format  string // --env
	install string // --install
}

func newRunCommand(a *app) *cobra.Command {
	var o runOptions
	cmd := &cobra.Command{
		Use:   "run [flags] [--] PROGRAM [ARG...]",
		Short: "Run a libibverbs program on a Verbena device",
		Long: `Run a program that is written against libibverbs or librdmacm, unchanged, with
no privilege and no kernel module. Its children get the device too. The default
is $VERBENA_DEVICE, else the userspace device.

The first use builds two libraries into the user's cache, which needs Go, a C
compiler and the headers of libibverbs. The release archive for amd64 has them
ready-made.

The program takes the place of this command, so its signals and its exit status
are its own. The status is 127 if it is not found, and 126 if it cannot be run.`,
		Example: `  verbena run -- ibv_devinfo
  verbena run -d rxe:loss=0.01 -- mpirun -n 4 ./app
  eval "$(verbena run --env=sh)"
  verbena run --install /opt/verbena --env >>"$GITHUB_ENV"`,
		Args: func(cmd *cobra.Command, args []string) error { return o.check(cmd, args) },
		RunE: func(cmd *cobra.Command, args []string) error { return o.run(a, cmd, args) },
	}
	f := cmd.Flags()
	f.SetInterspersed(false) // the flags after the program's name are its own
	f.StringVar(&o.format, "env", "", "print the variables and run nothing; the `FORMAT` is plain, sh or dockerfile")
	f.Lookup("env").NoOptDefVal = "plain"
	f.StringVar(&o.install, "install", "", "write the libraries into `DIR`, and use them from there")
	return cmd
}

func (o *runOptions) check(cmd *cobra.Command, args []string) error {
	given := cmd.Flags().Changed
	switch {
	case given("plugin"):
		return usagef("run takes no --plugin: a plugin is another process, and cannot reach the program's memory")
	case given("install") && o.install == "":
		return usagef("--install needs a directory")
	case given("env") && len(args) > 0:
		return usagef("--env runs no program, and %q was given; a format is written --env=FORMAT", args[0])
	case given("env"):
		return launcher.CheckFormat(o.format)
	case len(args) == 0 && !given("install"):
		return usagef("name a program to run, or give --env or --install")
	}
	return nil
}

// run makes the quick checks first, so that no mistake costs a build.
func (o *runOptions) run(a *app, cmd *cobra.Command, args []string) (err error) {
	ctx := cmd.Context()
	var program, dir string
	if len(args) > 0 {
		program, err = launcher.FindProgram(args[0])
		if err != nil {
			return err
		}
	}
	device, err := launcher.CheckDevice(ctx, a.device)
	if err != nil {
		return err
	}
	if o.install != "" {
		dir, err = launcher.Install(ctx, o.install, cmd.ErrOrStderr())
	} else {
		dir, err = launcher.Libraries(ctx, cmd.ErrOrStderr())
	}
	if err != nil {
		return err
	}

	variables := launcher.Variables(dir, device)
	switch {
	case program != "":
		return launcher.Exec(ctx, program, args, variables)
	case o.format == "":
		return nil
	case a.json:
		values := map[string]string{}
		for _, v := range variables {
			values[v.Name] = v.Value
		}
		return printJSON(cmd, values)
	}
	text, err := launcher.Format(o.format, variables)
	if err != nil {
		return err
	}
	_, err = io.WriteString(cmd.OutOrStdout(), text)
	return err
}
