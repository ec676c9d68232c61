// Package pvrdma tests drivers/pvrdma on the kernel's real vmw_pvrdma, over
// QEMU's device, against the C tools. Its tests carry the build tag "lab".
package pvrdma
