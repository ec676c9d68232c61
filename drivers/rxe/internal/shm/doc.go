// Package shm carries the requests of RC and XRC between devices of one user on one
// host, through shared memory. What a request does is the business of package queue.
//
// Two lanes share a link: a sparse memory file, and a Unix socket that passes it,
// wakes a lane that sleeps, and tells of the other's end. In the link, each QP that
// sends has a channel, with a ring for its requests and one for the responses to its
// reads and atomics. One request takes this way:
//
//  1. The sender writes it into the ring, in fragments if it is long. A full ring
//     makes it wait in the send queue.
//  2. Unless the receiver is polling that ring, the sender sets the ring's bit in
//     the link's bell. Unless it is polling the bell, the sender writes to the socket.
//  3. The receiver executes the request and stores its own position, which is the ACK.
//     With no receive posted, it leaves the request in place and tries again later.
//     A fault is a status word.
//
// Nothing is lost on this way, so there is no window and no retransmission. Whatever
// else goes wrong, such as a peer that is not ready or disagrees on the PSN or the
// MTU, closes the channel. The QP then sends what is not acknowledged as packets,
// and meets the errors that it would meet on a network.
//
// A long payload in a memory file is not copied into the ring but lent: see files.go.
// Neither end trusts what it reads from a link, and neither ever waits for the other.
package shm
