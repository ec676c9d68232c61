// Package plugin holds the lab's tests of a driver in another process: a static
// program reaches the kernel's device through verbena-driver-ibverbs.
package plugin
