//go:build ctools && linux

package cprograms

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRunPassesOnTheExitStatus(t *testing.T) {
	assert.Equal(t, 42, command("sh", "-c", "exit 42").start(t).exit(t).ExitStatus())
}

func TestRunPassesOnSignals(t *testing.T) {
	p := command("sh", "-c", "echo ready; read line").start(t)
	p.await(t, prints("ready"))
	p.signal(t, syscall.SIGTERM)
	assert.Equal(t, syscall.SIGTERM, p.exit(t).Signal())
}

func TestRunGivesChildrenTheDevice(t *testing.T) {
	want := "library " + libraries(t) + "/libibverbs.so.1\ndevice rxe_user\n"
	assert.Equal(t, want, command("sh", "-c", `cd / && "$0"; true`, compile(t, "launch_devices.c")).run(t))
}
