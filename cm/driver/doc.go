// Package driver is the connection management interface as drivers see it: its
// GUID, its table and its value types. Applications use package cm.
//
// A driver offers the table beside its verbs table:
//
//	iface.NewSet(shutdown, verbsOffer, driver.Def.Offer(iface.V(1, 1), &driver.Table{...}))
//
// The table exchanges messages and never touches a QP. It is told a QP's
// number, and tells in an [Event] which attributes that QP needs. The calls of
// a connection come in this order:
//
//	active side                  passive side
//	Resolve                      Listen
//	Connect        -- REQ -->    EventRequest, with a new ID
//	EventReply     <-- REP --    Accept (or Reject, and the peer gets EventRejected)
//	Establish      -- RTU -->    EventEstablished
//	Disconnect     -- DREQ ->    EventDisconnected
//	EventDisconnected <- DREP    Disconnect
//	Close                        Close
//
// With [ProtocolUDP] the same calls look up a datagram service, and end with
// Accept and EventReply.
//
// # iWARP
//
// On a device with verbs.FeatureIWARP the table does touch the QP, which is in
// state INIT when Connect or Accept is given its number. The QP is in RTS by the
// time of EventReply or EventEstablished, and may be in ERR after a failure. Events
// have no Attr, and of the peer's Params only the read depths and the private data.
// Nothing confirms a reply: Establish sends nothing, and EventEstablished may come
// though the peer has given up.
//
// # What a driver may assume
//
//   - A handle is one that this device returned, and has not been closed.
//   - One NextEvent runs at a time for a handle, beside any other call but
//     Close. Its context ends only when the handle is about to be closed, so a
//     cancelled call may lose an event.
//   - Addresses are not IPv4-mapped, and private data is within its limit.
//
// A call that is wrong in the ID's state returns an error that wraps
// [ErrInvalid]; that is no fault, since the peer can change the state at any
// time. Once the device has gone, every call but Close returns
// iface.ErrRemoved, and every waiter wakes with it.
package driver
