//go:build ctools && linux

package cprograms

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// outside returns a command line that does not run under "verbena run".
func outside(args ...string) program { return program{args: args, bare: true} }

// servedFrom returns what launch_devices.c prints when it has the libraries in dir.
func servedFrom(dir string) string { return "library " + dir + "/libibverbs.so.1\ndevice rxe_user\n" }

// commandAlone returns the command in a place where it finds no ready-made libraries.
func commandAlone(t *testing.T) string {
	path := filepath.Join(scratchDir(t), "verbena")
	require.NoError(t, os.Link(verbena(t), path))
	return path
}

func TestRunPassesOnTheExitStatus(t *testing.T) {
	assert.Equal(t, 42, command("sh", "-c", "exit 42").start(t).exit(t).ExitStatus())
}

func TestRunPassesOnSignals(t *testing.T) {
	p := command("sh", "-c", "echo ready; read line").start(t)
	p.await(t, prints("ready"))
	p.signal(t, syscall.SIGTERM)
	assert.Equal(t, syscall.SIGTERM, p.exit(t).Signal())
}

func TestRunChangesNothingElseThatAProgramInherits(t *testing.T) {
	show := []string{"grep", "-hE", "^(SigBlk|SigIgn|Umask|Max open files)", "/proc/self/status", "/proc/self/limits"}
	run := []string{verbena(t), "run", "-d", "rxe:loss=0.01"}
	for _, caller := range [][]string{nil, {compile(t, "launch_state.c")}} {
		for _, args := range [][]string{show, {"ls", "/proc/self/fd"}} {
			assert.Equal(t, outside(slices.Concat(caller, args)...).run(t), outside(slices.Concat(caller, run, args)...).run(t))
		}
	}
}

func TestRunLeavesTheProgramItsArguments(t *testing.T) {
	output := outside(verbena(t), "run", "printf", "[%s]", "-d", "--env", "--", "--help", "a b", "").run(t)
	assert.Equal(t, "[-d][--env][--][--help][a b][]", output)
}

func TestRunTreatsFilesAsAShellDoes(t *testing.T) {
	for text, status := range map[string]int{
		"#!/bin/sh\nexit $1": 7,
		"exit $1":            7,
		"#!/absent\n":        127,
		"\x00\x01\x02":       126,
	} {
		path := filepath.Join(scratchDir(t), "program")
		require.NoError(t, os.WriteFile(path, []byte(text), 0o755))
		require.NoError(t, os.Chmod(path, 0o755))
		assert.Equal(t, status, command(path, "7").start(t).exit(t).ExitStatus(), "%q", text)
	}
}

func TestRunRefusesWhatWouldNotLoadTheLibraries(t *testing.T) {
	static := command(compile(t, "launch_state.c", "-static"), "true").start(t)
	assert.Equal(t, 126, static.exit(t).ExitStatus())
	assert.Contains(t, static.output(), "linked statically")

	if os.Geteuid() != 0 {
		t.Skip("only root can give a file to another user")
	}
	path := filepath.Join(scratchDir(t), "true")
	require.NoError(t, runTool(nil, "install", "-o", "65533", "-m", "4755", "/bin/true", path))
	setuid := command(path).start(t)
	assert.Equal(t, 126, setuid.exit(t).ExitStatus())
	assert.Contains(t, setuid.output(), "is setuid")
}

func TestRunGivesChildrenTheDevice(t *testing.T) {
	assert.Equal(t, servedFrom(libraries(t)), command("sh", "-c", `cd / && "$0"; true`, compile(t, "launch_devices.c")).run(t))
}

func TestRunWinsOverARunPath(t *testing.T) {
	dir := scratchDir(t)
	require.NoError(t, runTool(nil, "sh", "-c", `install "$(gcc -print-file-name=libibverbs.so.1)" "$0"`, dir))
	path := compile(t, "launch_devices.c", "-Wl,--disable-new-dtags,-rpath,"+dir)
	require.Contains(t, outside("ldd", path).run(t), dir)
	assert.Equal(t, servedFrom(libraries(t)), command(path).run(t))
}

// The sanitizer also fails a program for what the libraries leak.
func TestRunServesAProgramWithAddressSanitizer(t *testing.T) {
	assert.Equal(t, servedFrom(libraries(t)), command(compile(t, "launch_devices.c", "-fsanitize=address")).run(t))
}

// The linker finds our library through LD_LIBRARY_PATH, as that which the providers need.
func TestRunLetsAProgramBeLinkedToProviders(t *testing.T) {
	script := `echo 'int main(void) { return 0; }' | gcc -xc - -Wl,--no-as-needed -lmlx5 -lefa && ./a.out`
	assert.Empty(t, command("sh", "-c", script).run(t))
}

func TestRunServesDlopenAndDlvsym(t *testing.T) {
	for _, name := range []string{"libibverbs.so", "libibverbs.so.1"} {
		assert.Equal(t, servedFrom(libraries(t)), command(compile(t, "launch_dlopen.c"), name).run(t))
	}
}

func TestRunNests(t *testing.T) {
	once := command("printenv", "LD_PRELOAD", "LD_LIBRARY_PATH", "VERBENA_DEVICE")
	once.device = "rxe:mtu=1024"
	once.env = []string{"LD_PRELOAD=libm.so.6", "LD_LIBRARY_PATH=/mine"}
	want := "libm.so.6:" + libraries(t) + "/libibverbs.so.1\n" + libraries(t) + ":/mine\nrxe:mtu=1024\n"
	assert.Equal(t, want, once.run(t))

	// The inner command has no libraries but those of its environment.
	twice := once
	twice.args = slices.Concat([]string{commandAlone(t), "run"}, once.args)
	assert.Equal(t, want, twice.run(t))
}

func TestRunInstallsAndPrintsTheVariables(t *testing.T) {
	dir := filepath.Join(scratchDir(t), "new/lib")
	for _, script := range []string{
		`eval "$("$0" run --install "$1" --env=sh)"; "$2"`,
		`env -i $("$0" run --install "$1" --env) "$2"`,
		`"$0" run --install "$1" "$2"`,
	} {
		assert.Equal(t, servedFrom(dir), outside("sh", "-c", script, verbena(t), dir, compile(t, "launch_devices.c")).run(t), script)
	}

	var variables map[string]string
	require.NoError(t, json.Unmarshal([]byte(outside(verbena(t), "run", "--env", "--json").run(t)), &variables))
	assert.Equal(t, libraries(t), variables["LD_LIBRARY_PATH"])
}
