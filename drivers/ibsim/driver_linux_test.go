package ibsim_test

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	_ "github.com/verbena/verbena/drivers/ibsim"
	"github.com/verbena/verbena/internal/rig/leakcheck"
	"github.com/verbena/verbena/registry"
)

func TestMain(m *testing.M) { leakcheck.Main(m) }

func TestWithoutASimulator(t *testing.T) {
	t.Setenv("IBSIM_SOCKNAME", "verbena-"+rand.Text())
	infos, err := registry.Devices(t.Context())
	require.NoError(t, err)
	require.Empty(t, infos)

	_, err = registry.Open(t.Context(), "ibsim:")
	require.ErrorIs(t, err, registry.ErrNoDevice)
	require.ErrorContains(t, err, "start ibsim, or set IBSIM_SOCKNAME")
	for _, spec := range []string{strings.Repeat("x", 91), "node=" + strings.Repeat("x", 32), "host=a"} {
		_, err = registry.Open(t.Context(), "ibsim:"+spec)
		require.ErrorIs(t, err, registry.ErrBadName)
	}
}
