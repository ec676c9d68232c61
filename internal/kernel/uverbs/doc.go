// Package uverbs is what the public kit, drivers/uverbs, shares with
// drivers/ibverbs: a kernel device and its removal, the checks of arguments, the
// meaning of errnos, event files, and the ioctl itself.
//
//	dev, err := uverbs.NewDevice(found)
//	...
//	return dev.Publish(info, offers...), nil
//
// Some kernel drivers (rxe, pvrdma) tell nobody that their device is going, and
// make its removal wait until every process has let go. So a [Device] watches
// sysfs, and tells those who hold a part of it.
package uverbs
