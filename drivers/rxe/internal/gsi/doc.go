// Package gsi is the InfiniBand connection manager of the userspace device
// (InfiniBand specification, chapter 12 and Annex A11). It has three layers:
//
//   - [Message] is the wire format.
//   - [Machine] holds the states of all IDs. It takes messages and the time as
//     arguments, and does no I/O.
//   - [Agent] gives a Machine a lock, a timer and a link, and is the device's
//     table of the cm interface.
//
// A device creates one Agent, and passes it what arrives on QP1:
//
//	agent := gsi.NewAgent(port, device)
//	offer := driver.Def.Offer(iface.V(1, 1), agent.Table())
package gsi
