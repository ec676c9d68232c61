package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// coldStart boots the kernel and waits until the guest asks for its setup.
func coldStart(ctx context.Context, c Config, kernel KernelFiles, netdev []string) (*machine, error) {
	init, err := buildInit(ctx)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "boot")
	if err != nil {
		return nil, err
	}
	defer discard(dir)
	initramfs := filepath.Join(dir, "initramfs")
	if err := writeInitramfs(initramfs, init, kernel); err != nil {
		return nil, err
	}
	boot := []string{"-kernel", kernel.elf(), "-initrd", initramfs, "-append", kernelArgs + " " + strings.Join(c.KernelArgs, " ")}
	m, err := startMachine(slices.Concat(c.hardware(), netdev, boot, c.QEMUArgs), c.QEMUEnv)
	if err != nil {
		return nil, err
	}
	return m, m.within(ctx, m.awaitHello)
}

// warmStart reaches the same point as coldStart, from an image of a guest that
// was saved there. It makes the image if the cache has none.
func warmStart(ctx context.Context, c Config, kernel KernelFiles, netdev []string) (*machine, error) {
	name, err := snapshotName(ctx, c, kernel)
	if err != nil {
		return nil, err
	}
	dir, err := Cached(name, func(dir string) error {
		m, err := coldStart(ctx, c, kernel, netdev)
		if err != nil {
			return err
		}
		defer m.stop()
		return m.within(ctx, func() error { return m.save(filepath.Join(dir, "image")) })
	})
	if err != nil {
		return nil, err
	}
	// -kernel adds a ROM that the image expects to find.
	restore := []string{"-kernel", kernel.elf(), "-incoming", "exec:cat " + shellQuote(filepath.Join(dir, "image"))}
	return startMachine(slices.Concat(c.hardware(), netdev, restore), nil)
}

// snapshotName covers all that an image depends on. That includes the host's
// boot, because the guest has measured the processor's clock rate.
func snapshotName(ctx context.Context, c Config, kernel KernelFiles) (string, error) {
	init, err := buildInit(ctx)
	if err != nil {
		return "", err
	}
	program, err := os.ReadFile(init)
	if err != nil {
		return "", err
	}
	qemu, err := tool(ctx, "", qemuProgram, "--version")
	if err != nil {
		return "", err
	}
	hostBoot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", err
	}
	prefix := "snapshot-" + digest(hostBoot) + "-"
	// Images of earlier boots are of no more use.
	images, _ := filepath.Glob(filepath.Join(filepath.Dir(kernel.Root), "snapshot-*"))
	for _, path := range images {
		if !strings.HasPrefix(filepath.Base(path), prefix) {
			discard(path)
		}
	}
	return prefix + digest(fmt.Append(program, qemu, kernel, kernelArgs, c.KernelArgs, c.hardware())), nil
}

// save writes the machine's state to a file, through QMP.
func (m *machine) save(path string) error {
	type object = map[string]any
	answers := json.NewDecoder(m.monitor)
	call := func(command string, arguments object) (status string, err error) {
		if err := json.NewEncoder(m.monitor).Encode(object{"execute": command, "arguments": arguments}); err != nil {
			return "", err
		}
		for { // past the greeting and events
			var answer struct {
				Return *struct{ Status string }
				Error  *struct{ Desc string }
			}
			switch err := answers.Decode(&answer); {
			case err != nil:
				return "", err
			case answer.Error != nil:
				return "", fmt.Errorf("QMP %s: %s", command, answer.Error.Desc)
			case answer.Return != nil:
				return answer.Return.Status, nil
			}
		}
	}
	if _, err := call("qmp_capabilities", object{}); err != nil {
		return err
	}
	if _, err := call("migrate-set-parameters", object{"max-bandwidth": int64(1) << 40}); err != nil {
		return err
	}
	// QEMU reports completion before cat has written all, so the file takes its
	// name only afterwards.
	if _, err := call("migrate", object{"uri": fmt.Sprintf("exec:cat >%[1]s.new && mv %[1]s.new %[1]s", shellQuote(path))}); err != nil {
		return err
	}
	for {
		status, err := call("query-migrate", object{})
		if err != nil {
			return err
		}
		if status == "failed" {
			return fmt.Errorf("QEMU could not save the guest to %s", path)
		}
		if _, err := os.Stat(path); err == nil && status == "completed" {
			return nil
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func shellQuote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
