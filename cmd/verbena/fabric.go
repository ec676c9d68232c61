package main

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/verbena/verbena/internal/tool/fabric"
	"github.com/verbena/verbena/mad"
	"github.com/verbena/verbena/registry"
)

// fabricFlags are those of every fabric subcommand that sends datagrams.
type fabricFlags struct {
	localPort string
	keyFile   string
	nameFile  string
	verbose   int
	options   mad.Options
}

func newFabricCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fabric",
		Short: "Discover an InfiniBand subnet, and read its ports and counters",
		Long: `These commands send management datagrams. Without --device they use the kernel's
best InfiniBand device, which usually needs root; --device ibsim: attaches to the
simulator of $IBSIM_SOCKNAME.

Keys come from $VERBENA_M_KEY, $VERBENA_SM_KEY and $VERBENA_V_KEY, or from
--key-file, so that other users cannot see them in the list of processes.`,
	}
	cmd.AddCommand(newFabricPortsCommand(a), newFabricPortInfoCommand(a), newFabricDiscoverCommand(a), newFabricCountersCommand(a))
	return cmd
}

func addFabricFlags(cmd *cobra.Command) *fabricFlags {
	f, flags := new(fabricFlags), cmd.Flags()
	flags.StringVar(&f.localPort, "local-port", "", "send from the local `PORT` with this number or GUID (default the first that is active)")
	flags.StringVar(&f.keyFile, "key-file", "", "read m_key, sm_key and v_key from `FILE`, not from the environment")
	flags.StringVar(&f.nameFile, "node-name-map", "", "name nodes as `FILE` does, in lines of: 0xGUID \"name\"")
	flags.DurationVar(&f.options.Timeout, "timeout", mad.DefaultTimeout, "how long to wait for an answer before asking again")
	flags.IntVar(&f.options.Attempts, "attempts", mad.DefaultAttempts, "how often to send a request in each round")
	flags.IntVar(&f.options.Window, "window", mad.DefaultWindow, "how many requests may be unanswered at a time")
	flags.CountVarP(&f.verbose, "verbose", "v", "log retries on standard error; twice, every datagram")
	return f
}

// readFabricFile reads a file that a flag names, if it names one.
func readFabricFile[T any](flag, path string, parse func(string) (T, error)) (value T, err error) {
	if path == "" {
		return value, nil
	}
	if value, err = fabric.ReadFile(path, parse); err != nil {
		return value, usagef("--%s: %w", flag, err)
	}
	return value, nil
}

// openFabricDevice is openDevice, but prefers by default a device of the kernel
// even if there is no verbs driver for it.
func (a *app) openFabricDevice(ctx context.Context) (*registry.Device, error) {
	if a.device == "" && os.Getenv("VERBENA_DEVICE") == "" {
		if dev, err := a.registry.Open(ctx, "umad:"); !errors.Is(err, registry.ErrNoDevice) {
			return dev, err
		}
	}
	return a.openDevice(ctx)
}

// with runs work on the local port. The device is closed before anything is
// printed, because a broken pipe would leave a slot of ibsim taken for good.
func (f *fabricFlags) with(a *app, cmd *cobra.Command, work func(*fabric.Client, fabric.NameMap) error) error {
	names, err := readFabricFile("node-name-map", f.nameFile, fabric.ParseNameMap)
	if err != nil {
		return err
	}
	options, err := f.madOptions(cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	dev, err := a.openFabricDevice(cmd.Context())
	if err != nil {
		return err
	}
	port, err := f.openPort(dev, options)
	if err = errors.Join(err, dev.Close()); err != nil {
		return err
	}
	// A sweep keeps little and drops much, so Go's default pace would collect a
	// small heap over and over.
	if os.Getenv("GOGC") == "" {
		defer debug.SetGCPercent(debug.SetGCPercent(400))
	}
	client, progress := fabric.NewClient(port), newSweepProgress(cmd.ErrOrStderr())
	client.Progress = progress.show
	err = work(client, names)
	progress.clear()
	switch {
	case errors.Is(err, mad.ErrNoPort):
		err = usageError{err}
	case errors.Is(err, errors.ErrUnsupported):
		err = usagef("%v: %w; choose another with --device", dev, err)
	}
	return errors.Join(err, port.Close())
}

func (f *fabricFlags) madOptions(log io.Writer) (mad.Options, error) {
	options := f.options
	if options.Timeout <= 0 || options.Attempts <= 0 || options.Window <= 0 {
		return options, usagef("--timeout, --attempts and --window must be above zero")
	}
	keys, err := readFabricFile("key-file", f.keyFile, fabric.ParseKeys)
	if f.keyFile == "" {
		keys, err = fabric.KeysFromEnv(os.Getenv)
	}
	if err != nil {
		return options, usageError{err}
	}
	options.MKey, options.SMKey, options.VKey = keys.M, keys.SM, keys.V
	if f.verbose > 0 {
		level := slog.LevelInfo
		if f.verbose > 1 {
			level = slog.LevelDebug
		}
		options.Logger = slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: level}))
	}
	return options, nil
}

func (f *fabricFlags) openPort(dev *registry.Device, options mad.Options) (*mad.Port, error) {
	var guid mad.GUID
	if number, err := strconv.ParseUint(f.localPort, 10, 8); err == nil && len(f.localPort) <= 3 {
		ports, err := mad.QueryPorts(dev)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(ports, func(p mad.PortAttr) bool { return uint64(p.Number) == number })
		if i < 0 {
			return nil, usagef("--local-port: %v has no port %d; see 'verbena fabric ports'", dev, number)
		}
		guid, options.PortNumber = ports[i].GUID, ports[i].Number
	} else if f.localPort != "" {
		if guid, err = fabric.ParseGUID(f.localPort); err != nil {
			return nil, usagef("--local-port: %w", err)
		}
	}
	port, err := mad.Open(dev, guid, options)
	if errors.Is(err, mad.ErrInvalid) || errors.Is(err, mad.ErrNoPort) {
		return nil, usageError{err}
	}
	return port, err
}

// fabricFormat checks --format, of which --json is a short form.
func fabricFormat(a *app, cmd *cobra.Command, format string, known ...string) (string, error) {
	switch format = strings.ToLower(format); {
	case !slices.Contains(known, format):
		return "", usagef("--format %q: the formats are %s", format, strings.Join(known, ", "))
	case a.json && format != "json" && cmd.Flags().Changed("format"):
		return "", usagef("--json and --format %s exclude each other", format)
	case a.json:
		return "json", nil
	}
	return format, nil
}
