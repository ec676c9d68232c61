// Package shm carries packets between devices of one user on one host, through
// shared memory. They are the packets of the UDP path, less the ICRC, so the
// receiver's transport makes every check that it makes there.
//
// Each direction is a ring that its sender creates. The two ends meet over an
// abstract Unix socket that is named for the receiver's address, check each
// other's user ID, and keep the socket for wake-ups, for passing regions, and to
// learn of the other's end. A long payload in a region from Alloc is not copied
// into the ring but lent: the receiver maps the region read-only, and copies from
// it. Nobody ever writes to another process's regions.
//
// Neither end trusts what it reads from a ring: garbage closes the path.
package shm

import (
	"net/netip"
	"sync"
)

// Budget is how many bytes may be on their way through one ring. Requests and
// responses share it, and it holds that much of each.
const Budget = 768 << 10

// Host is the device that the paths belong to.
type Host struct {
	Addr netip.AddrPort
	// Lock guards the paths. It is held for every call in either direction,
	// except Dial.
	Lock sync.Locker
	// Ready is called after Watch when a ring may have something to Poll. That
	// ring's socket is not read until it returns.
	Ready func()
	// Drain is called before a ring goes away, to Poll until nothing is left.
	Drain func()
	// Lost is called when the device at the end of a Sender has gone.
	Lost func(peer netip.AddrPort)
}
