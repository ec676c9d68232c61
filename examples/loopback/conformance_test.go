package loopback_test

import (
	"testing"

	_ "example.com/loopback"

	"github.com/verbena/verbena/conformance"
	"github.com/verbena/verbena/conformance/conformancetest"
)

var harness = conformance.Named("loopback:")

func TestConformance(t *testing.T) {
	waivers, err := conformance.ReadWaivers("waivers.yaml")
	if err != nil {
		t.Fatal(err)
	}
	conformancetest.Run(t, harness, conformance.Options{Require: []string{"rc"}, Waivers: waivers})
}

func BenchmarkConformance(b *testing.B) { conformancetest.Benchmark(b, harness) }
