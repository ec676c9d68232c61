// Package areas lists the areas of the conformance suite.
package areas

import (
	"slices"
	"strings"

	"github.com/verbena/verbena/conformance/internal/cases/cmcases"
	"github.com/verbena/verbena/conformance/internal/cases/madcases"
	"github.com/verbena/verbena/conformance/internal/cases/verbscases"
	"github.com/verbena/verbena/conformance/internal/suite"
)

// All returns every area, in the order in which they run.
func All() []suite.Area {
	return slices.Concat[[]suite.Area](
		// One line for each package of cases.
		verbscases.Areas(),
		madcases.Areas(),
		cmcases.Areas(),
	)
}

// Cases returns the cases of every area.
func Cases() []suite.Case {
	var cases []suite.Case
	for _, area := range All() {
		cases = append(cases, area.Cases...)
	}
	return cases
}

// Capabilities returns all that some case needs, in order of name.
func Capabilities() []suite.Capability {
	var all []suite.Capability
	for _, c := range Cases() {
		all = append(all, c.Needs...)
	}
	slices.SortFunc(all, func(a, b suite.Capability) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(all, func(a, b suite.Capability) bool { return a.Name == b.Name })
}
