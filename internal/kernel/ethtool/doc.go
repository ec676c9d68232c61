// Package ethtool asks Linux about a network interface, as ethtool(8) does. It
// needs no privilege. Each call takes any socket of the interface's network
// namespace.
package ethtool
