// Package fakekernel is a test rig: a uverbs kernel that serves unmodified C and
// Go programs, with a device model where the hardware would be. It needs Linux
// 5.19 on amd64 or arm64, and the right to trace a child; no privilege.
//
//	k := fakekernel.New(t, fakekernel.Config{
//		Name: "acme_0", DriverID: 99, ABIVersion: 1, Modalias: "pci:v0000ACE0d00000001",
//		Backend: userspaceDevice,
//		Model:   fakekernel.Model{Command: m.command, Doorbell: m.doorbell, Complete: m.complete},
//	})
//	out := k.Run(exec.Command("ibv_devinfo")) // or Start, for several at once
//
// A Go test runs its own body under the kernel like this:
//
//	if !fakekernel.Inside() {
//		fakekernel.New(t, config).Rerun()
//		return
//	}
//
// # Who does what
//
// The rig decodes every command, makes the checks of the uverbs core, and
// carries the command out on the backend, which is any provider of the verbs
// table with FeatureRedirect, and of the XRC table if it has one. Keys,
// QP numbers and addresses are the backend's, so requests need no translation.
// The rig also keeps sysfs, completion channels and asynchronous events.
//
// A [Model] adds what is particular to its device. It reads and writes the
// driver-private bytes of commands, turns the WQEs that it finds in
// [Context.Memory] into calls of [Object.PostSend] and [Object.PostRecv], and
// turns completions into CQEs.
//
// # Doorbells
//
// A mapping of the device has no pages behind it, so each store faults. The rig
// traces the program, decodes the store, and calls [Model.Doorbell] while the
// thread is stopped, as a hypervisor would. No doorbell is lost or reordered,
// and nothing spins. Only a plain store from a general register is understood;
// a load, an exchange or a vector store fails the test.
//
// # What is left out
//
// One device to a kernel. Commands come through INVOKE_WRITE, never write(2);
// native ioctl methods are refused unless the model takes them. Pages are not
// pinned, so memory must stay mapped while it is registered, and RLIMIT_MEMLOCK
// plays no part. Descriptors cannot be passed to another process, and programs
// must not change their process group.
package fakekernel
