//go:build linux && (amd64 || arm64)

package mlx_test

import (
	"testing"

	"github.com/verbena/verbena/conformance"
	"github.com/verbena/verbena/conformance/conformancetest"
)

func TestConformance(t *testing.T) {
	for link, config := range links {
		t.Run(link, func(t *testing.T) {
			if onModel(t, config) {
				conformancetest.Run(t, conformance.Named(deviceName), conformance.Options{})
			}
		})
	}
}
