// Package rdmacore finds a recent rdma-core, for tests of behaviour that the
// providers of Debian 12 are too old to have.
//
//	cmd.Env = append(cmd.Environ(), rdmacore.Setting(t))
//
// ".ci/run install" puts it in the user's cache directory. VERBENA_RDMA_CORE
// names another prefix, which has the libraries in lib.
package rdmacore

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// Version is the release that tests are written against. .ci/run has it too.
const Version = 65

const variable = "VERBENA_RDMA_CORE"

// Dir returns the prefix of the installation. Without one it fails the test,
// which would otherwise pass on the system's older libraries and prove nothing.
func Dir(t testing.TB) string {
	t.Helper()
	dir := os.Getenv(variable)
	if dir == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			t.Fatalf("finding rdma-core: %v; set %s to its prefix", err, variable)
		}
		dir = filepath.Join(cache, "verbena-ci", fmt.Sprint("rdma-core-", Version))
	}
	if _, err := os.Stat(filepath.Join(dir, "lib", "libibverbs.so.1")); err != nil {
		t.Fatalf("this test needs rdma-core %d: %v\nInstall it with \"micromamba create -p %s -c conda-forge rdma-core=%[1]d\", "+
			"or set %[4]s to the prefix of a build of your own.", Version, err, dir, variable)
	}
	return dir
}

// Setting returns the NAME=VALUE that makes a program load that libibverbs and
// its providers, whichever it was linked against.
func Setting(t testing.TB) string {
	t.Helper()
	return "LD_LIBRARY_PATH=" + filepath.Join(Dir(t), "lib")
}
