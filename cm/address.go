package cm

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// lookUp returns what "host:port" stands for, IPv4 first. An empty host gives
// noHost.
func lookUp(ctx context.Context, address string, noHost netip.Addr) ([]netip.AddrPort, error) {
	host, portText, err := net.SplitHostPort(strings.TrimSpace(address))
	if err != nil {
		return nil, fmt.Errorf("%w: %w; write host:port, or [host]:port for IPv6", ErrInvalid, err)
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return nil, fmt.Errorf("%w: port %q is not a number from 0 to 65535", ErrInvalid, portText)
	}
	addrs := []netip.Addr{noHost}
	if literal, err := netip.ParseAddr(host); err == nil {
		addrs[0] = literal
	} else if host != "" {
		if addrs, err = net.DefaultResolver.LookupNetIP(ctx, "ip", host); err != nil {
			return nil, err
		}
	}
	found := make([]netip.AddrPort, len(addrs))
	for i, addr := range addrs {
		if addr.IsMulticast() {
			return nil, fmt.Errorf("%w: %v is a multicast address", ErrInvalid, addr)
		}
		found[i] = netip.AddrPortFrom(addr.Unmap(), uint16(port))
	}
	slices.SortStableFunc(found, func(a, b netip.AddrPort) int { return cmp.Compare(a.Addr().BitLen(), b.Addr().BitLen()) })
	return found, ctx.Err()
}

// asDestination turns a wildcard into loopback, as package net does, so that a
// listener's address can be dialled.
func asDestination(remote netip.AddrPort) netip.AddrPort {
	if remote.Addr().IsUnspecified() {
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), remote.Port())
	}
	return remote
}

// sourceFor returns the address from which the host's routes lead to remote.
// Connecting a UDP socket tells that, and sends nothing.
func sourceFor(remote netip.Addr) (netip.Addr, error) {
	if remote.IsLoopback() {
		return remote, nil
	}
	const anyPort = 4791
	probe, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(remote, anyPort)))
	if err != nil {
		return netip.Addr{}, fmt.Errorf("%w: %w", ErrNoRoute, err)
	}
	defer probe.Close()
	return probe.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap(), nil
}
