// Package ibsim is the driver for a port on the ibsim fabric simulator. It
// offers only the mad interface, and its device is never the default one.
//
//	import _ "github.com/verbena/verbena/drivers/ibsim"
//
//	dev, err := registry.Open(ctx, "ibsim:")
//
// # Names
//
//	ibsim:             the simulator of $IBSIM_SOCKNAME, else "sim"
//	ibsim:lab          the simulator that was started with IBSIM_SOCKNAME=lab
//	ibsim:node=H7      attached at that node, not $SIM_HOST or the first one
//
// # What the simulator imposes
//
// It takes ten clients, and keeps the slot of one that did not close its device.
// It answers subnet and performance management itself. Other requests reach only
// one client on a node, so an agent cannot serve on the subnet manager's node.
// It cuts an answer of subnet administration at one datagram, which package mad
// reports as a table that is cut short. It drops class versions above 2.
//
// The driver speaks to the simulator's Unix sockets, and needs neither cgo nor
// libumad2sim. On systems other than Linux the package registers nothing.
package ibsim
