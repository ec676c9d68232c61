package conformance

import "github.com/verbena/verbena/conformance/internal/suite"

// UseAreas puts other cases in place of the suite's, until restore is called.
func UseAreas(areas []suite.Area) (restore func()) {
	real, x := catalog, newIndex(areas)
	catalog = func() *index { return x }
	return func() { catalog = real }
}
