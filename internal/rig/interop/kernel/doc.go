// Package kernel tests the drivers of kernel devices, and verbena doctor, on
// real kernels in the lab. It has tests only:
//
//	go test -tags lab ./internal/rig/interop/kernel
package kernel
