//go:build lab && linux

package pvrdma_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/verbena/verbena/internal/rig/lab"
)

// module returns the path of vmw_pvrdma.ko for the lab's 6.1. Debian does not
// ship it, so the first call builds it from Debian's source.
func module(ctx context.Context) (string, error) {
	kernel, err := lab.Linux61.Files(ctx)
	if err != nil {
		return "", err
	}
	dir, err := lab.Cached("vmw_pvrdma-"+kernel.Release+"-"+kernel.Version, func(dir string) error { return buildModule(ctx, kernel, dir) })
	return filepath.Join(dir, "vmw_pvrdma.ko"), err
}

func buildModule(ctx context.Context, kernel lab.KernelFiles, dir string) error {
	work, err := os.MkdirTemp(dir, "work")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work) //nolint:errcheck // what stays only takes up room in the cache
	headers := "linux-headers-" + kernel.Release
	common := strings.TrimSuffix(headers, "amd64") + "common"
	var packages []string
	for _, name := range []string{"linux-source-6.1", "linux-kbuild-6.1", headers, common} {
		packages = append(packages, name+"="+kernel.Version)
	}
	if err := lab.Download(ctx, work, packages...); err != nil {
		return err
	}
	// The headers' Makefile names the common ones by the path at which they would be installed.
	src := filepath.Join(work, "usr", "src")
	if err := os.WriteFile(filepath.Join(src, headers, "Makefile"), []byte("include "+filepath.Join(src, common, "Makefile")+"\n"), 0o600); err != nil {
		return err
	}
	const source = "linux-source-6.1/drivers/infiniband/hw/vmw_pvrdma"
	for _, args := range [][]string{
		{"tar", "--extract", "--occurrence", "--file", "linux-source-6.1.tar.xz", source},
		{"make", fmt.Sprint("-j", runtime.NumCPU()), "-C", headers, "M=" + filepath.Join(src, source), "CONFIG_INFINIBAND_VMWARE_PVRDMA=m"},
		{"strip", "--strip-debug", "-o", filepath.Join(dir, "vmw_pvrdma.ko"), source + "/vmw_pvrdma.ko"},
	} {
		cmd := exec.CommandContext(ctx, args[0], args[1:]...)
		cmd.Dir = src
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", strings.Join(args, " "), err, out)
		}
	}
	return nil
}
