package conformance_test

import (
	"context"
	"fmt"
	"log"
	"regexp"

	"github.com/verbena/verbena/conformance"
	_ "github.com/verbena/verbena/drivers/rxe"
)

func ExampleRun() {
	report, err := conformance.Run(context.Background(), conformance.Named("rxe:"), conformance.Options{
		Match:   regexp.MustCompile("^pd/"),
		Require: []string{"rc"},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, result := range report.Cases {
		if result.Status == conformance.Failed {
			fmt.Println(result.ID, result.Details())
		}
	}
	fmt.Println("conforms:", report.OK)
	// Output: conforms: true
}

func ExampleParseWaivers() {
	_, err := conformance.ParseWaivers("waivers.yaml", []byte(`version: 1
waivers:
  - case: srq/*
    expect: flaky
    reason: Erratum 12.
`))
	fmt.Println(err)
	// Output: conformance: waivers.yaml: line 4: expect is "flaky", and must be fail or skip
}
