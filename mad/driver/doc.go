// Package driver is the management datagram interface as drivers see it: its
// GUID, its table and its value types. Applications use package mad.
//
// A driver moves single datagrams of 256 bytes. Windows, timeouts, retries,
// keys and RMPP are package mad's work.
//
//	set := iface.NewSet(shutdown, driver.Def.Offer(iface.V(1, 0), &driver.Table{...}))
//
// # What a driver may assume
//
//   - A handle is one that this device returned, and has not been unbound.
//   - Unbind is not called while another call on that handle runs.
//   - One Recv runs at a time for a handle. All else may be called concurrently.
//   - A packet that is sent is of the class of its binding.
//
// # What a driver does
//
//   - It sends each answer to the binding that asked. For that it owns the upper
//     32 bits of the transaction ID of a request, and leaves the lower 32 alone.
//     It changes nothing in the transaction ID of a response.
//   - It gives a request to the binding that serves its class, version, OUI and
//     method. If there is none, it answers a Get or a Set with the status
//     "method and attribute not supported", and drops anything else.
//   - Once the device has gone, every call but Unbind returns iface.ErrRemoved,
//     and Recv wakes with it.
package driver
