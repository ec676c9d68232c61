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
