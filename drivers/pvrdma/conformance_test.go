//go:build linux && (amd64 || arm64)

package pvrdma_test

import (
	"testing"

	"github.com/verbena/verbena/conformance"
	"github.com/verbena/verbena/conformance/conformancetest"
)

func TestConformance(t *testing.T) {
	onModel(t, latest, func(t *testing.T) {
		conformancetest.Run(t, conformance.Named("pvrdma:"), conformance.Options{
			Require: []string{"active-port", "rc", "ud", "srq", "write", "write-imm", "read", "atomics"},
			Waivers: must(conformance.ReadWaivers("waivers.yaml"))(t),
		})
	})
}
