// Package cprograms tests "verbena run" with programs that are written against
// libibverbs and librdmacm: Debian's, and the small ones in testdata. They run
// as a user without privilege.
//
//	go test -tags ctools ./internal/rig/interop/cprograms
//
// .ci/packages/cprograms.txt lists the packages that the tests need. The tag lab adds
// those that make network namespaces, for which the test itself needs root.
//
// The TestPackaged tests run programs that others wrote. They can take newer releases
// of them, from a directory that all users can read:
//
//	micromamba create -p /tmp/new -c conda-forge rdma-core=65 ucx libfabric openmpi
//	go test -tags ctools,lab -run Packaged ./internal/rig/interop/cprograms -prefix /tmp/new
package cprograms
