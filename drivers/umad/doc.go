// Package umad is the driver for the management datagrams of any HCA that the
// Linux kernel knows, whether or not Verbena has a verbs driver for it. It
// offers only the mad interface, so its devices are never the default one.
//
//	import _ "github.com/verbena/verbena/drivers/umad"
//
//	dev, err := registry.Open(ctx, "umad:mlx5_0")
//
// The bare name "umad:" is the first device with an active InfiniBand port, else
// the first. The driver needs the module ib_umad, and access to
// /dev/infiniband/umadN, which usually only root has. On other systems the
// package registers nothing.
package umad
