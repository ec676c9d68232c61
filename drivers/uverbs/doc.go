// Package uverbs is the kit from which a driver of a kernel RDMA device is made.
package uverbs
