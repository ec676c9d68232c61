// Package rxe tests the userspace device against the Linux kernel's Soft-RoCE
// and rdma-core's tools, in the lab. Its tests need the build tag "lab".
package rxe
