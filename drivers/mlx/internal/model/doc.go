// Package model is a test rig: a ConnectX-5 and the kernel's mlx5_ib driver,
// behind package fakekernel. It serves drivers/mlx and the real libmlx5 alike.
//
//	device := model.New(t, model.Config{Backend: userspaceDevice})
//	device.Run(exec.Command("ibv_devinfo"))
//
// It shares no code and no constant with the driver, and reads commands and
// rings by their byte offsets, so a mistake of one is not hidden by the other.
//
// As the kernel, it refuses with the same errno what mlx5_ib of Linux 6.12
// refuses. As the device, it fetches WQEs when a doorbell or a doorbell record
// announces them, has the backend carry them out, and writes CQEs. What would
// make a card misbehave without a word fails the test: a doorbell on the wrong
// page or of the wrong width, a BlueFlame copy that differs from the ring, a WQE
// out of sequence, a ring that overflows, a missing fence.
//
// It is our reading of the kernel's source and of what libmlx5 does, and no
// emulator of the silicon. It has no timing, no weak memory ordering and no
// on-demand paging, and its transport is the backend's. So it checks the key of a
// buffer even where the payload goes to the CQE, which a card does not.
package model
