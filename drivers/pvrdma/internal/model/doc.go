// Package model is a test rig: the PVRDMA device and its kernel driver, for
// package fakekernel. It is written from the source of the kernel and of QEMU's
// device, and has not been compared with ESXi.
//
//	k := model.Start(t, model.Options{Version: 20})
//	k.Run(exec.Command("ibv_devinfo"))
//
// It shares no code and no constant with the driver, and reads commands and rings
// by their byte offsets, so a mistake of one is not hidden by the other.
//
// It frees a slot only when the request, or a later one, completes, which is the
// latest that a device may. It looks at a ring only when its doorbell rings.
package model
