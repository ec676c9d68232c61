package run

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	_ "github.com/verbena/verbena/drivers/mlx"
	_ "github.com/verbena/verbena/drivers/pvrdma"
	_ "github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/registry"
)

const userspaceDevice = "rxe:"

// libraryDrivers are those that the engine links.
var libraryDrivers = []string{"mlx", "pvrdma", "rxe"}

// refusedDrivers says why the command's other drivers cannot serve a program.
var refusedDrivers = map[string]string{
	"ibverbs": "the driver ibverbs calls the library that verbena run replaces; start the program without verbena run",
	"plugin":  "a plugin is another process, and cannot reach the program's memory; choose a device of rxe, mlx or pvrdma",
	"umad":    "the driver umad has no verbs; choose a device of rxe, mlx or pvrdma",
	"ibsim":   "the driver ibsim has no verbs; choose a device of rxe, mlx or pvrdma",
}

// CheckDevice returns the device that a program gets: name, else $VERBENA_DEVICE,
// else the userspace device. It opens and closes the device, because the program
// could report a failure only as an errno.
func CheckDevice(ctx context.Context, name string) (string, error) {
	origin := ""
	name = strings.TrimSpace(name)
	if name == "" {
		name = cmp.Or(strings.TrimSpace(os.Getenv(deviceVariable)), userspaceDevice)
		origin = "$" + deviceVariable + ": "
	}
	if name == userspaceDevice {
		return name, nil
	}
	if err := tryDevice(ctx, name); err != nil {
		return "", fmt.Errorf("%s%w", origin, err)
	}
	return name, nil
}

func tryDevice(ctx context.Context, name string) error {
	driver, _, _ := strings.Cut(name, ":")
	if reason, refused := refusedDrivers[driver]; refused {
		return fmt.Errorf("%w: %q: %s", registry.ErrBadName, name, reason)
	}
	var drivers registry.Registry
	for _, d := range registry.Default.Drivers() {
		if !slices.Contains(libraryDrivers, d.Name) {
			continue
		}
		if err := drivers.Register(d); err != nil {
			return err
		}
	}
	harmless, capture := withoutCapture(name)
	device, err := drivers.Open(ctx, harmless)
	if err != nil {
		return err
	}
	if err := device.Close(); err != nil {
		return err
	}
	if capture != "" {
		if err := checkWritable(capture); err != nil {
			return fmt.Errorf("%w: pcap: %w", registry.ErrBadName, err)
		}
	}
	return nil
}

// withoutCapture returns name with the file of its option pcap replaced by the
// null device, and that file. Opening the device would empty it.
func withoutCapture(name string) (harmless, capture string) {
	driver, spec, hasSpec := strings.Cut(name, ":")
	if !hasSpec {
		return name, ""
	}
	options := strings.Split(spec, ",")
	for i, option := range options {
		key, value, _ := strings.Cut(option, "=")
		value = strings.TrimSpace(value)
		if strings.TrimSpace(key) == "pcap" && value != "" {
			capture = value
			options[i] = "pcap=" + os.DevNull
		}
	}
	return driver + ":" + strings.Join(options, ","), capture
}
