//go:build lab && linux

package kernel_test

import (
	"testing"

	"github.com/verbena/verbena/internal/rig/lab"
)

func TestMain(m *testing.M) {
	lab.Main(m, lab.Options{Kernels: []lab.Kernel{lab.Linux61, lab.Linux612}})
}

// onEachKernel gives a test a guest of each kernel in turn.
func onEachKernel(t *testing.T, test func(t *testing.T, kernel string, g *lab.Guest)) {
	for _, k := range []struct {
		name   string
		kernel lab.Kernel
	}{{"6.1", lab.Linux61}, {"6.12", lab.Linux612}} {
		t.Run(k.name, func(t *testing.T) {
			test(t, k.name, lab.Boot(t, lab.Config{Kernel: k.kernel, Modules: []string{"dummy", "macvlan"}}))
		})
	}
}

// staticVerbena builds the command as most people do, without cgo.
func staticVerbena(t *testing.T) string {
	return lab.Build(t, lab.Program{Package: lab.Module + "/cmd/verbena"})
}

func verbenaWithLibibverbs(t *testing.T) string {
	return lab.Build(t, lab.Program{Package: lab.Module + "/cmd/verbena", Tags: []string{"ibverbs"}, Cgo: true})
}
