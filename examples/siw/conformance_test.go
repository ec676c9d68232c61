package siw_test

import (
	"errors"
	"flag"
	"testing"

	_ "example.com/siw"

	"github.com/verbena/verbena/conformance"
	"github.com/verbena/verbena/conformance/conformancetest"
	"github.com/verbena/verbena/registry"
)

var scale = flag.Float64("timeout-scale", 1, "multiply the time limits of the cases by this")

func TestConformance(t *testing.T) {
	device, err := registry.Open(t.Context(), "siw:")
	if errors.Is(err, registry.ErrNoDevice) {
		t.Skip("there is no siw device; README.md says how to add one")
	} else if err != nil {
		t.Fatal(err)
	}
	defer device.Close()
	waivers, err := conformance.ReadWaivers("waivers.yaml")
	if err != nil {
		t.Fatal(err)
	}
	report := conformancetest.Run(t, conformance.Named("siw:"), conformance.Options{
		Require: []string{"active-port", "rc", "cm", "read", "write", "srq", "inline", "register"}, Waivers: waivers, TimeoutScale: *scale,
	})
	t.Logf("%d cases passed, and %d failed as expected", report.Passed, report.ExpectedFailures)
}
