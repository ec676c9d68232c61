// Package suite is what conformance cases are written against, and runs one
// case at a time. It does not depend on package testing.
//
// A case states one rule, and fails by saying what it expected and what came:
//
//	suite.Case{
//		ID:     "pd/alloc",
//		Rule:   "A PD can be allocated.",
//		Source: "verbs/driver: Table.AllocPD",
//		Needs:  []suite.Capability{suite.Verbs},
//		Run: func(t *suite.T) {
//			_, err := t.Verbs().AllocPD()
//			t.Must(err, "AllocPD")
//		},
//	}
//
// # Two ends
//
// A case with TwoEnded set has an end A, which starts the traffic, and an end B.
// One is on the device under test. The other is on the same device, on a second
// one, or on another host behind a [Remote]. [Env.Swap] exchanges the two.
package suite
