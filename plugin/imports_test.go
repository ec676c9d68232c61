package plugin_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyThisPackageLinksGRPC(t *testing.T) {
	dependencies := func(packages ...string) string {
		out, err := exec.CommandContext(t.Context(), "go", append([]string{"list", "-deps"}, packages...)...).Output()
		require.NoError(t, err)
		return string(out)
	}
	const heavy = "google.golang.org|hashicorp"
	assert.Regexp(t, heavy, dependencies("."))
	assert.NotRegexp(t, heavy, dependencies("./bridge", "../verbs", "../registry", "../drivers/rxe"))
}
