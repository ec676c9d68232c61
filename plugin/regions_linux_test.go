package plugin_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs"
)

func TestRegionsShareThePluginsMappingsAndLeaveNone(t *testing.T) {
	host := loadRXE(t)
	l := newLoop(t, host.open(t, "plugin:"), verbs.QPConfig{})
	mappings := func() int {
		return strings.Count(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/maps", host.pid())))(t)), "verbena-region")
	}
	for range 200 {
		l.to = must(l.pd.Alloc(256<<10, verbs.LocalWrite))(t)
	}
	assert.Less(t, mappings(), 10)

	copy(l.from.Bytes(), "far away")
	require.NoError(t, l.exchange(deadline(t)))
	assert.Equal(t, "far away", string(l.to.Bytes()[:8]))

	require.NoError(t, l.pd.Close())
	assert.Zero(t, mappings())
}
