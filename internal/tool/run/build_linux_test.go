package run

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAllMissingToolsAreNamedAtOnce(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	t.Setenv("CC", "")
	_, err := findToolchain(tree{})
	assert.ErrorContains(t, err, "Go is not in $PATH")
	assert.ErrorContains(t, err, "apt install gcc")
	assert.ErrorContains(t, err, "release archive")

	t.Setenv("CC", "mycc -m64")
	_, err = findToolchain(tree{})
	assert.ErrorContains(t, err, "$CC names, mycc, is not there")
}

func TestAMissingHeaderGetsItsRemedy(t *testing.T) {
	for complaint, remedy := range map[string]string{
		"a.h:3:10: fatal error: infiniband/verbs.h: No such file or directory": "infiniband/verbs.h is missing: apt install libibverbs-dev",
		"a.h:3:10: fatal error: 'infiniband/verbs.h' file not found":           "infiniband/verbs.h is missing: apt install libibverbs-dev",
		"a.c:1:10: fatal error: dlfcn.h: No such file or directory":            "dlfcn.h is missing: apt install libc6-dev",
		"a.c:9:3: error: 'sizeof' to incomplete type 'struct ibv_gid_entry'":   "too old: install those of rdma-core 39",
		"a.c:1:10: error: something else":                                      "something else",
	} {
		assert.ErrorContains(t, explainMissingHeader(errors.New(complaint)), remedy)
	}
}

func TestFlagsAreSplitAsGoSplitsThem(t *testing.T) {
	assert.Equal(t, []string{"-O2", "-I/my dir", `-DA="b"`, "-g"}, splitWords(` -O2 "-I/my dir"	'-DA="b"' -g`))
}
