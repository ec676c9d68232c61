// Package registry finds devices and opens them by name. It knows no
// interface: an open device is an [iface.Provider].
//
// Drivers register themselves when imported:
//
//	import _ "github.com/verbena/verbena/drivers/rxe"
//
//	dev, err := registry.Open(ctx, "")
//
// # Names
//
//	mlx5_0              that device, through the driver that ranks it highest
//	ibverbs:mlx5_0      that device, through that driver
//	rxe:addr=192.0.2.1  a driver's own choice of device, with options
//	hardware            the best hardware device; never falls back
//	(empty)             $VERBENA_DEVICE, else the best hardware device, else
//	                    the best software device
//
// Among kernel devices, those with an active port rank first. Hardware that is
// down, or fails to open, is no reason to fall back to software.
package registry
