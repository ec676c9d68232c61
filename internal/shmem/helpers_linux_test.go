package shmem

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

var page = os.Getpagesize()

func newTestPool(t testing.TB) *Pool {
	p := NewPool("test-pool")
	t.Cleanup(func() {
		p.Close()
		assert.Empty(t, p.files)
		assert.Zero(t, p.mapped)
	})
	return p
}

func alloc(t testing.TB, p *Pool, size int) Block {
	b, err := p.Alloc(size)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func freeAll(p *Pool, blocks []Block) {
	for _, b := range blocks {
		p.Free(b)
	}
}

func readProc(t testing.TB, name string) string {
	text, err := os.ReadFile("/proc/self/" + name)
	if err != nil {
		t.Skip(err)
	}
	return string(text)
}

func mappings(t testing.TB) int { return strings.Count(readProc(t, "maps"), "\n") }

func statusKiB(t testing.TB, field string) (n int) {
	_, rest, _ := strings.Cut(readProc(t, "status"), field+":")
	if _, err := fmt.Sscan(rest, &n); err != nil {
		t.Skip("the kernel does not tell", field)
	}
	return n
}

// residentPages counts the pages that the pool's files hold.
func residentPages(t testing.TB, p *Pool) (pages int) {
	for _, f := range p.files {
		var st unix.Stat_t
		require.NoError(t, unix.Fstat(f.fd, &st))
		pages += int(st.Blocks) * 512 / page
	}
	return pages
}

// needSmallPages is for tests whose bounds count page tables and pages of 4 KiB.
func needSmallPages(t *testing.T) {
	huge, _ := os.ReadFile("/sys/kernel/mm/transparent_hugepage/shmem_enabled")
	if page != 4096 || len(huge) > 0 && !bytes.Contains(huge, []byte("[never]")) && !bytes.Contains(huge, []byte("[advise]")) {
		t.Skip("shared memory has pages of more than 4 KiB")
	}
}

// inOwnProcess runs the test again in a child, which may lower its limits, and
// reports whether this is the child.
func inOwnProcess(t *testing.T) bool {
	if os.Getenv("SHMEM_TEST_CHILD") != "" {
		return true
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^")+"$")
	cmd.Env = append(os.Environ(), "SHMEM_TEST_CHILD=1", "GORACE=atexit_sleep_ms=0")
	out, err := cmd.CombinedOutput()
	if errors.Is(err, unix.ENOEXEC) {
		t.Skip("under an emulator:", err)
	}
	require.NoError(t, err, "%s", out)
	return false
}

// limit lowers a soft limit until the test ends.
func limit(t *testing.T, resource int, to uint64) {
	var old unix.Rlimit
	require.NoError(t, unix.Getrlimit(resource, &old))
	require.NoError(t, unix.Setrlimit(resource, &unix.Rlimit{Cur: to, Max: old.Max}))
	t.Cleanup(func() { assert.NoError(t, unix.Setrlimit(resource, &old)) })
}
