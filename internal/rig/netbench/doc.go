// Netbench moves data over slow, long, lossy and crowded paths with the userspace device,
// and with TCP over the same paths, and prints the tables of docs/networks.md.
//
//	go run ./internal/rig/netbench
//	go run ./internal/rig/netbench -rounds 3 -run 'loss|reorder'
//
// It makes the paths itself, between network namespaces that nothing else can reach. It
// needs ip, tc, /dev/net/tun, and root or user namespaces. It fails if a transfer does; a
// missed goal only shows in the tables.
package main
