// Package uverbs is the kit from which a driver of a kernel RDMA device is made,
// without cgo. The kit finds the device, and runs the whole control path over the
// kernel's ioctl ABI. The driver adds its own part of each command, and its data
// path. The interfaces cm and mad come with the device.
//
//	var acme = &uverbs.Driver{
//		Name: "acme", ID: 99, MinABI: 1, MaxABI: 1, Verbs: iface.V(1, 1),
//		Open: func(c *uverbs.Context) (uverbs.Hooks, error) {
//			hooks := uverbs.Hooks{Describe: describe, CreateCQ: createCQ, CreateQP: createQP}
//			return hooks, c.Create(uverbs.UData{})
//		},
//	}
//
//	func init() { registry.Register(acme.Registration()) }
//
// docs/writing-a-driver.md is the guide, and examples/siw a whole driver. Outside
// Linux a driver builds, lists no device, and fails to open one with
// errors.ErrUnsupported.
//
// # Hooks
//
// Each of the [Hooks] gets an object whose configuration has been checked against
// the device's limits. It prepares its rings, calls the object's Create with its
// own bytes, and fills in the hot path. The object's Release runs after the
// kernel's object is destroyed, and also when the hook fails, so a hook needs no
// other cleaning up.
//
// These objects are also the handles of verbs, so the data path finds its own
// state for a request as wr.AH.(*uverbs.AH).Private.
//
// # Rings and doorbells
//
// A ring is the program's memory, from [Context.Alloc], or the kernel's, from
// [Context.Map]. A doorbell is a mapped register, which is written with package
// mmio, or a system call: [QP.Doorbell].
//
// # Removal
//
// When a device goes, the kit wakes all waiters, closes every descriptor, and puts
// zeroed memory in the place of every mapping from [Context.Map]. A data path
// therefore never faults, but may read zeros at any moment. It calls [Context.Gone]
// before it posts, and after it has polled.
package uverbs
