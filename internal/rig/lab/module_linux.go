package lab

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"github.com/verbena/verbena/internal/rig/netns"
)

// A SourceModule is a module that is in a kernel's source, but that Debian does
// not ship.
type SourceModule struct {
	Kernel Kernel
	Dir    string // in the source tree; its last element is the module's name
	Option string // the configuration option that builds it
}

// Siw is Soft-iWARP. A package whose guests have [Config.Siw] names Siw.Prepare
// in [Options.Prepare].
var Siw = SourceModule{Kernel: Linux612, Dir: "drivers/infiniband/sw/siw", Option: "CONFIG_RDMA_SIW"}

// Prepare builds the module from Debian's source, unless the cache has it. It
// needs the network, so it belongs in [Options.Prepare].
func (m SourceModule) Prepare(ctx context.Context) error {
	_, err := m.File(ctx)
	return err
}

// File returns the path of the module that Prepare built.
func (m SourceModule) File(ctx context.Context) (string, error) {
	kernel, err := m.Kernel.Files(ctx)
	if err != nil {
		return "", err
	}
	name := path.Base(m.Dir)
	dir, err := Cached(name+"-"+kernel.Release+"-"+kernel.Version, func(dir string) error {
		if netns.Inside() {
			return fmt.Errorf("there is no network here: prepare %s in lab.Options.Prepare", name)
		}
		return m.build(ctx, kernel, dir)
	})
	return filepath.Join(dir, name+".ko"), err
}

var (
	kernelSeries  = regexp.MustCompile(`^\d+\.\d+`)
	kbuildPackage = regexp.MustCompile(`linux-kbuild-[^ ,\n]+`)
)

// noTypeInfo spares the build pahole.
const noTypeInfo = "CONFIG_DEBUG_INFO_BTF_MODULES="

func (m SourceModule) build(ctx context.Context, kernel KernelFiles, dir string) error {
	work, err := os.MkdirTemp(dir, "work")
	if err != nil {
		return err
	}
	defer discard(work)
	source := "linux-source-" + kernelSeries.FindString(kernel.Release)
	headers := "linux-headers-" + kernel.Release
	common := strings.TrimSuffix(headers, "amd64") + "common"
	record, err := tool(ctx, "", "apt-cache", "show", headers+"="+kernel.Version)
	if err != nil {
		return err
	}
	var packages []string
	for _, name := range []string{source, string(kbuildPackage.Find(record)), headers, common} {
		packages = append(packages, name+"="+kernel.Version)
	}
	if err := Download(ctx, work, packages...); err != nil {
		return err
	}
	// The headers' Makefile names the common ones by the path at which they would be installed.
	src := filepath.Join(work, "usr", "src")
	makefile := "KBUILD_OUTPUT=" + filepath.Join(src, headers) + "\ninclude " + filepath.Join(src, common, "Makefile") + "\n"
	if err := os.WriteFile(filepath.Join(src, headers, "Makefile"), []byte(makefile), 0o600); err != nil {
		return err
	}
	moduleDir := path.Join(source, m.Dir)
	file := path.Base(m.Dir) + ".ko"
	for _, args := range [][]string{
		{"tar", "--extract", "--occurrence", "--file", source + ".tar.xz", moduleDir},
		{"make", fmt.Sprint("-j", runtime.NumCPU()), "-C", headers, "M=" + filepath.Join(src, moduleDir), m.Option + "=m", noTypeInfo},
		{"strip", "--strip-debug", "-o", filepath.Join(dir, file), path.Join(moduleDir, file)},
	} {
		if _, err := tool(ctx, src, args[0], args[1:]...); err != nil {
			return err
		}
	}
	return nil
}
