// Package verbsbridge carries verbs and xrc between a plugin and its host.
//
// Control calls are derived from the tables. Only those that touch a ring or shared
// memory are written here.
//
// All queues of a device post into one request ring, so the driver gets requests
// in the order in which they were posted, whatever their queue. Each CQ has a ring
// of completions. In the plugin a pump empties the first and fills the others.
//
// The pump polls a CQ only while the host does. It cannot arm one for its own
// purposes, because a completion does not say whether it was solicited. So the
// first Poll after a pause asks for the CQ to be watched, and waits a moment for
// the pump, which otherwise sleeps.
//
// The driver never sees the ID of a request, but a ticket. Tickets let the host
// count the free slots of a queue without asking, and keep a plugin from
// completing what was not posted.
package verbsbridge
