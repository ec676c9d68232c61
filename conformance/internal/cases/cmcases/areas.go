// Package cmcases holds the conformance cases of the cm interface. Both ends of
// each connection are on the device under test, at one of its IP addresses.
package cmcases

import (
	"slices"

	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/conformance/internal/suite"
)

// Areas returns the cases.
func Areas() []suite.Area {
	cases := slices.Concat(connectCases(), refusalCases(), teardownCases(), lookupCases(), tableCases())
	for i := range cases {
		cases[i].Needs = append(cases[i].Needs, suite.Verbs, suite.Interface("cm", driver.Def.GUID()))
	}
	return []suite.Area{{Name: "cm", Title: "Connection management", Cases: cases}}
}
