package lab

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/verbena/verbena/internal/rig/netns"
)

// A Kernel is the name of a Debian kernel package or metapackage.
type Kernel string

// The kernels of Debian 12.
const (
	Linux61  Kernel = "linux-image-amd64"
	Linux612 Kernel = "linux-image-6.12-amd64"

	DefaultKernel = Linux612
)

// kernelRecipe must change whenever what unpack leaves in the cache does.
const kernelRecipe = "1"

// bootModules are loaded in every guest, with what they depend on.
var bootModules = []string{
	"virtio_pci", "virtio_console", "virtio_net", "9pnet_virtio", "9p",
	"crc32_generic", "crc32c_generic", "rdma_rxe", "ib_uverbs", "rdma_ucm", "ib_umad",
}

// KernelFiles describes an unpacked kernel package.
type KernelFiles struct {
	// Release is what uname -r prints, such as 6.1.0-59-amd64. The headers for
	// building a module are in the package linux-headers-RELEASE.
	Release string
	// Version is the package's version, such as 6.1.195-1, which the matching
	// source and header packages share.
	Version string
	// Root holds the package's boot and lib/modules.
	Root string `json:"-"`
}

// Files returns the kernel's files in the cache, and fetches them if need be.
func (k Kernel) Files(ctx context.Context) (KernelFiles, error) {
	dir, err := Cached(string(k)+"-"+kernelRecipe, func(dir string) error {
		if netns.Inside() {
			return fmt.Errorf("there is no network here: list %s in lab.Options.Kernels", k)
		}
		return k.unpack(ctx, dir)
	})
	if err != nil {
		return KernelFiles{}, err
	}
	text, err := os.ReadFile(filepath.Join(dir, "kernel.json"))
	if err != nil {
		return KernelFiles{}, err
	}
	files := KernelFiles{Root: dir}
	err = json.Unmarshal(text, &files)
	return files, err
}

var (
	imageDependency = regexp.MustCompile(`(?m)^Depends: (linux-image-[^ ,\n]+)`)
	packageVersion  = regexp.MustCompile(`(?m)^Version: (\S+)`)
)

// resolve returns the package that holds the kernel, and its version.
func (k Kernel) resolve(ctx context.Context) (name, version string, err error) {
	record, err := tool(ctx, "", "apt-cache", "show", "--no-all-versions", string(k))
	if err != nil {
		return "", "", err
	}
	if m := imageDependency.FindSubmatch(record); m != nil {
		return Kernel(m[1]).resolve(ctx)
	}
	m := packageVersion.FindSubmatch(record)
	if m == nil {
		return "", "", fmt.Errorf("apt knows no version of %s: run apt-get update", k)
	}
	return string(k), string(m[1]), nil
}

func (k Kernel) unpack(ctx context.Context, dir string) error {
	name, version, err := k.resolve(ctx)
	if err != nil {
		return err
	}
	if err := Download(ctx, dir, name+"="+version); err != nil {
		return err
	}
	images, _ := filepath.Glob(filepath.Join(dir, "boot", "vmlinuz-*"))
	if len(images) != 1 {
		return fmt.Errorf("%s holds %d kernels, not one", name, len(images))
	}
	files := KernelFiles{Release: strings.TrimPrefix(filepath.Base(images[0]), "vmlinuz-"), Version: version, Root: dir}
	if err := os.Symlink("usr/lib", filepath.Join(dir, "lib")); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	if err := files.extractELF(ctx, images[0]); err != nil {
		return err
	}
	if err := files.gatherModules(ctx); err != nil {
		return err
	}
	text, err := json.Marshal(files)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "kernel.json"), text, 0o644)
}

func (f KernelFiles) elf() string       { return filepath.Join(f.Root, "vmlinux") }
func (f KernelFiles) moduleDir() string { return filepath.Join(f.Root, "boot-modules") }

// extractELF takes the kernel proper out of a bzImage. QEMU starts that at its
// PVH entry point, which spares the guest seconds of emulated decompression.
func (f KernelFiles) extractELF(ctx context.Context, bzImage string) error {
	image, err := os.ReadFile(bzImage)
	if err != nil {
		return err
	}
	// The x86 boot protocol's setup_sects, payload_offset and payload_length.
	if len(image) < 0x250 {
		return fmt.Errorf("%s is not a bzImage", bzImage)
	}
	start := (int(image[0x1f1])+1)*512 + int(binary.LittleEndian.Uint32(image[0x248:]))
	end := start + int(binary.LittleEndian.Uint32(image[0x24c:])) - 4 // the size follows the stream
	if start > end || end > len(image) {
		return fmt.Errorf("%s is not a bzImage", bzImage)
	}
	// Debian's zstd reads xz too, which is what 6.1 uses.
	cmd := exec.CommandContext(ctx, "zstd", "--decompress", "--stdout")
	cmd.Stdin = bytes.NewReader(image[start:end])
	elf, err := output(cmd)
	if err != nil {
		return err
	}
	return os.WriteFile(f.elf(), elf, 0o644)
}

// gatherModules stores the boot modules uncompressed, under names that sort in
// the order of loading.
func (f KernelFiles) gatherModules(ctx context.Context) error {
	if _, err := tool(ctx, "", "/sbin/depmod", "--basedir", f.Root, f.Release); err != nil {
		return err
	}
	plan, err := tool(ctx, "", "/sbin/modprobe", f.modprobeArgs(append([]string{"--show-depends"}, bootModules...))...)
	if err != nil {
		return err
	}
	if err := os.Mkdir(f.moduleDir(), 0o755); err != nil {
		return err
	}
	var done []string
	for line := range strings.Lines(string(plan)) {
		path, isFile := strings.CutPrefix(strings.TrimSpace(line), "insmod ")
		// Modules under arch are faster ciphers that refuse some processors.
		if !isFile || slices.Contains(done, path) || strings.Contains(path, "/kernel/arch/") {
			continue
		}
		done = append(done, path)
		image, err := tool(ctx, "", "zstd", "--decompress", "--stdout", "--force", path)
		if err != nil {
			return err
		}
		name := fmt.Sprintf("%03d-%s", len(done), strings.TrimSuffix(filepath.Base(path), ".xz"))
		if err := os.WriteFile(filepath.Join(f.moduleDir(), name), image, 0o644); err != nil {
			return err
		}
	}
	return nil
}

func (f KernelFiles) modprobeArgs(rest []string) []string {
	return append([]string{"--config", os.DevNull, "--dirname", f.Root, "--set-version", f.Release, "--all"}, rest...)
}
