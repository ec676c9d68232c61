package run

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestVariablesKeepTheUsersAndDoNotGrow(t *testing.T) {
	for _, c := range []struct{ preload, search, wantPreload, wantSearch string }{
		{"", "", "/v/libibverbs.so.1", "/v"},
		{"a.so /b.so:c.so", "/x::/y", "a.so:/b.so:c.so:/v/libibverbs.so.1", "/v:/x::/y"},
		{"/old/libibverbs.so.1:a.so", "/old:/v", "a.so:/v/libibverbs.so.1", "/v:/old"},
	} {
		t.Setenv("LD_PRELOAD", c.preload)
		t.Setenv("LD_LIBRARY_PATH", c.search)
		want := []Variable{{"LD_PRELOAD", c.wantPreload}, {"LD_LIBRARY_PATH", c.wantSearch}, {"VERBENA_DEVICE", "rxe:"}}
		assert.Equal(t, want, Variables("/v", "rxe:")[:3])

		for _, v := range want {
			t.Setenv(v.Name, v.Value)
		}
		assert.Equal(t, want, Variables("/v", "rxe:")[:3], "nested")
	}
}

func TestTheUsersTransportsWin(t *testing.T) {
	t.Setenv("UCX_TLS", "tcp")
	assert.Contains(t, Variables("/v", "rxe:"), Variable{"UCX_TLS", "tcp"})
	require.NoError(t, os.Unsetenv("UCX_TLS"))
	assert.Contains(t, Variables("/v", "rxe:"), Variable{"UCX_TLS", "^sm,tcp"})
}

func TestFormats(t *testing.T) {
	const value = `it's "$HOME" \ ` + "`id`"
	format := func(name string) string {
		text, err := Format(name, []Variable{{"A", value}})
		require.NoError(t, err)
		return text
	}
	assert.Equal(t, "A="+value+"\n", format("plain"))
	assert.Equal(t, `ENV A="it's \"\$HOME\" \\ `+"`id`\"\n", format("dockerfile"))

	output, err := exec.Command("/bin/sh", "-c", `eval "$0"; /bin/sh -c 'printf %s "$A"'`, format("sh")).Output()
	require.NoError(t, err)
	assert.Equal(t, value, string(output))

	_, err = Format("plain", []Variable{{"A", "1\nB=2"}})
	assert.ErrorContains(t, err, "line break")
}
