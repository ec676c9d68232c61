package conformance_test

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/verbena/verbena/conformance"
	"github.com/verbena/verbena/conformance/internal/suite"
)

func init() {
	// A process that stands still has no watchdog of its own.
	platformCases = []suite.Case{{ID: "wild/freeze", Run: func(*suite.T) {
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
		select {}
	}}}
}

func TestAFrozenWorkerIsKilled(t *testing.T) {
	assert.Contains(t, survives(t, "wild/freeze", conformance.Options{Worker: worker("plain")}).Message, "the worker hung, and was killed")
}
