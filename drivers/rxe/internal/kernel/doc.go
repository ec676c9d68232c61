// Package kernel drives the kernel's rdma_rxe devices. It posts and polls on
// the queues that the kernel maps, with one system call for a batch of sends and
// none for receives or polls. It works on Linux only.
//
//	dev, err := kernel.Driver.Open(ctx, "rxe0")
package kernel
