//go:build lab && linux

package siw_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/verbena/verbena/internal/rig/lab"
)

func TestMain(m *testing.M) {
	lab.Main(m, lab.Options{Prepare: lab.Siw.Prepare})
}

var guest = lab.Shared(lab.Config{Siw: true})

func TestGuestHasAnIWARPDevice(t *testing.T) {
	assert.Regexp(t, `(?s)transport:\s+iWARP.*PORT_ACTIVE`, guest(t).Run(t, "ibv_devinfo", "-d", lab.SiwDevice))
}
