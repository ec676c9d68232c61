// Package watch calls a function when descriptors are ready, on Linux.
//
// A descriptor in Go's netpoller wakes a thread for each event, even while a caller
// polls it. So the netpoller is given an epoll descriptor instead, whose owner
// decides what is in it, and may also ask it for events directly.
package watch
