// Package neighbor asks Linux for the MAC address to which it would send an IP
// packet. It needs no privilege.
//
//	mac, err := neighbor.Resolve("eth0", source, destination)
package neighbor
