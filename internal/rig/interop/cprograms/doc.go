// Package cprograms tests "verbena run" with programs that are written against
// libibverbs and librdmacm: Debian's, and the small ones in testdata. They run
// as a user without privilege.
//
//	go test -tags ctools ./internal/rig/interop/cprograms
//
// .ci/packages/cprograms.txt lists the packages that the tests need.
package cprograms
