// Scale checks that the userspace device keeps its bounds at large sizes, and
// that it still works with the released build. It prints each figure beside its
// limit, and exits with status 1 if one is exceeded or a check cannot finish.
//
//	go run ./internal/rig/scale [-size SHARE] [-run REGEXP] [-skip REGEXP] [-timeout D] [-list]
//
// It needs Linux, root or user namespaces, iproute2, and at full size about
// 6 GiB of memory. The checks "release" and "release/drivers" also need the
// repository's history.
//
// Everything runs in a network namespace that has only loopback. The checks use
// Verbena's public API in workers, which are this program again, and read what
// those hold from /proc.
package main
