package rxe_test

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStaticProgramMovesDataWithoutPrivilege(t *testing.T) {
	dir := must(os.MkdirTemp("", "verbena"))
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	require.NoError(t, os.Chmod(dir, 0o755))
	program := filepath.Join(dir, "hello")
	build := exec.Command("go", "build", "-o", program, "../../examples/hello")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	out, err := build.CombinedOutput()
	require.NoError(t, err, "%s", out)

	file := must(elf.Open(program))
	defer file.Close()
	assert.Nil(t, file.Section(".interp"), "it needs no dynamic linker")

	run := exec.Command(program)
	run.Dir, run.Env = dir, []string{"VERBENA_DEVICE=rxe:"}
	if os.Geteuid() == 0 {
		const nobody = 65534
		run.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	out, err = run.CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Contains(t, string(out), "hello")
}
