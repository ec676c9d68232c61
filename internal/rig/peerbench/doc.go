// Peerbench measures Verbena's userspace device beside UCX and libfabric, and
// prints medians and ratios as Markdown.
//
//	go run ./internal/rig/peerbench [-rounds N] [-run REGEXP] [-duration D]
//
// It needs Linux, two idle processors, root or user namespaces, and Debian's
// ucx-utils, libfabric-bin and iproute2. The exit status is 1 if a measurement
// failed; a missed goal only shows in the table.
package main
