// Package uverbs is what all native drivers of kernel devices share: the control
// half of the verbs and xrc tables, over the kernel's ioctl ABI. It uses no cgo
// and works on Linux only. A driver adds its private command bytes and its data
// path.
//
// # Writing a driver
//
// A [Driver] has a match rule and a function that sets up one [Context]:
//
//	var kernel = &uverbs.Driver{
//		Name: "acme", ID: 99, MinABI: 1, MaxABI: 1, Rank: uverbs.RankNative,
//		Match: func(d sysfs.Device) bool { vendor, _ := d.PCI(); return vendor == 0xac3e },
//		Open: func(c *uverbs.Context) (uverbs.Hooks, error) {
//			var resp contextResp
//			if err := c.Create(uverbs.UData{Out: abi.Bytes(&resp)}); err != nil {
//				return uverbs.Hooks{}, err
//			}
//			return uverbs.Hooks{Describe: describe, CreateCQ: createCQ, CreateQP: createQP}, nil
//		},
//	}
//
//	func init() { registry.Register(kernel.Registration()) }
//
// Each of the [Hooks] gets an object whose configuration has been checked. It
// prepares its rings, calls the object's Create with its private bytes, and
// fills in the hot path:
//
//	func createCQ(cq *uverbs.CQ) error {
//		ring, err := cq.Context.Alloc(size)
//		if err != nil {
//			return err
//		}
//		cq.Release = func() { cq.Context.Unmap(ring) }
//		cmd := createCQCmd{Addr: uverbs.Addr(ring)}
//		if err := cq.Create(uverbs.UData{In: abi.Bytes(&cmd), Pinned: size}); err != nil {
//			return err
//		}
//		cq.Poll = ...
//		return nil
//	}
//
// Release runs after the kernel's object is destroyed, and also when the hook
// fails, so a hook needs no other cleaning up. The verbs handles are *Context,
// *PD, *MR, *MW, *AH, *CQ, *QP, *SRQ and *XRCD: the data path finds its own
// state for a request as wr.AH.(*uverbs.AH).Private. A command that this package
// does not send is made with [Context.Command] or [Context.NewCall].
//
// # Removal
//
// Some kernel drivers (rxe, pvrdma) tell nobody that their device is going, and
// make its removal wait until every process has let go. So a [Device] watches
// sysfs. When the device goes, it wakes all waiters, closes every descriptor,
// and puts zeroed memory in the place of every mapping from [Context.Map]. A data
// path therefore never faults, but may read zeros at any moment. It calls
// [Context.Gone] before it posts, and after it has polled.
//
// # More interfaces
//
// Every kernel device, those of drivers/ibverbs included, also gets the offers
// in the list extensions.
package uverbs
