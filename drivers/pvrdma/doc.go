// Package pvrdma drives VMware's paravirtual RDMA adapter, device versions 17 to
// 20, through the kernel's vmw_pvrdma and without cgo. Importing it registers
// the driver "pvrdma":
//
//	import _ "github.com/verbena/verbena/drivers/pvrdma"
//
//	dev, err := registry.Open(ctx, "pvrdma:")
//
// It offers verbs with RC and UD queue pairs and shared receive queues. The
// device has no UC, XRC, inline data, memory windows or multicast. Except on
// Linux with amd64 or arm64, the package is empty. See docs/pvrdma.md.
package pvrdma
