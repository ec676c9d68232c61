package main

import (
	"context"
	"fmt"
	"net/netip"
	"os/exec"
	"strings"

	"github.com/verbena/verbena/internal/rig/netns"
	"github.com/verbena/verbena/internal/rig/worker"
)

// The network is three namespaces in a row. The router has the narrow link and the relay.
const (
	senderHost   = "senders"
	routerHost   = "router"
	receiverHost = "receiver"

	tunName = "relay0"
	linkMTU = 1500
)

var receiverAddr = netip.MustParseAddr("198.51.100.1")

func senderAddr(i int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(1 + i)}) }

// network is the namespaces and the workers in them.
type network struct {
	ctx     context.Context
	workers worker.Group
}

// build makes the path, with that many addresses for senders.
func (n *network) build(p Path, senders int) error {
	err := netns.IP("netns add "+senderHost, "netns add "+routerHost, "netns add "+receiverHost,
		"link add eth0 netns "+senderHost+" type veth peer name to-senders netns "+routerHost,
		"link add eth0 netns "+receiverHost+" type veth peer name to-receiver netns "+routerHost)
	if err != nil {
		return err
	}
	var addresses []string
	for i := range senders {
		addresses = append(addresses, fmt.Sprintf("ip address add %v/24 dev eth0", senderAddr(i)))
	}
	if err := on(senderHost, append(addresses, "ip link set lo up", "ip link set eth0 up", "ip route add default via 192.0.2.254")...); err != nil {
		return err
	}
	err = on(receiverHost, fmt.Sprintf("ip address add %v/24 dev eth0", receiverAddr),
		"ip link set lo up", "ip link set eth0 up", "ip route add default via 198.51.100.254")
	if err != nil {
		return err
	}
	if err := on(routerHost, routerCommands(p)...); err != nil || p.RTT == 0 {
		return err
	}
	relay, err := n.start(routerHost)
	if err != nil {
		return err
	}
	return relay.Call("Relay.Start", p, nil)
}

func routerCommands(p Path) []string {
	commands := []string{
		"echo 1 >/proc/sys/net/ipv4/ip_forward",
		"echo 0 | tee /proc/sys/net/ipv4/conf/*/rp_filter",
		"ip address add 192.0.2.254/24 dev to-senders", "ip link set to-senders up",
		"ip address add 198.51.100.254/24 dev to-receiver", "ip link set to-receiver up",
	}
	if p.Mbits > 0 {
		burst := max(p.Mbits*1000/8, 4*linkMTU) // a millisecond
		commands = append(commands, fmt.Sprintf("tc qdisc add dev to-receiver root tbf rate %dmbit burst %d limit %d", p.Mbits, burst, p.Queue))
	}
	if p.RTT > 0 {
		commands = append(commands,
			"ip tuntap add "+tunName+" mode tun", "ip link set "+tunName+" txqueuelen 10000 up",
			"ip route add default dev "+tunName+" table 100",
			"ip rule add iif to-senders table 100", "ip rule add iif to-receiver table 100")
	}
	return commands
}

// on runs shell commands on a host, and stops at the first that fails.
func on(host string, commands ...string) error {
	out, err := exec.Command("ip", "netns", "exec", host, "sh", "-ec", strings.Join(commands, "\n")).CombinedOutput()
	if err != nil {
		return fmt.Errorf("setting up the %s: %w: %s", host, err, out)
	}
	return nil
}

func (n *network) start(host string) (*worker.Process, error) {
	p, err := worker.Start(n.ctx, worker.Options{Prefix: []string{"ip", "netns", "exec", host}})
	if err == nil {
		n.workers = append(n.workers, p)
	}
	return p, err
}

func (n *network) close() error {
	n.workers.Close()
	return netns.IP("netns delete "+senderHost, "netns delete "+routerHost, "netns delete "+receiverHost)
}
