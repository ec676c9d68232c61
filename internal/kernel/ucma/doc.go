// Package ucma is the cm interface of kernel devices, over the kernel's rdma_cm
// (/dev/infiniband/rdma_cm). Every kernel driver offers it:
//
//	offer, ok := ucma.Offer(dev, removed)
//
// Each ID has a descriptor of its own. Its events then need no dispatcher, a
// listener's backlog stays in the kernel until it is asked for, and closing the
// descriptor ends the ID whatever else has failed.
package ucma
