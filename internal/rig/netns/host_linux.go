package netns

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Netdev is the name of the interface that Pair and Routed give each host.
const Netdev = "eth0"

// A Host is a network namespace that lasts as long as a test. Its methods end
// the test if they fail.
type Host struct {
	// The addresses that Pair or Routed gave it.
	IPv4, IPv6 netip.Addr

	t         testing.TB
	namespace *os.File
}

// NewHost returns a host that has only loopback. It needs root, which Main provides.
func NewHost(t testing.TB) *Host {
	t.Helper()
	h := &Host{t: t}
	var err error
	h.visit(func() error { return unix.Unshare(unix.CLONE_NEWNET) }, func() { h.namespace, err = os.Open(ownNamespace) })
	h.check(err)
	t.Cleanup(func() { h.check(h.namespace.Close()) })
	h.IP("link set lo up")
	return h
}

// Pair returns two hosts on one link with that MTU: 192.0.2.1 or 2001:db8::1, and
// 192.0.2.2 or 2001:db8::2.
func Pair(t testing.TB, mtu int) (a, b *Host) {
	t.Helper()
	a, b = NewHost(t), NewHost(t)
	Cable(a, Netdev, b, Netdev, mtu)
	a.IPv4, a.IPv6 = a.number(Netdev, "192.0.2.1", "2001:db8::1")
	b.IPv4, b.IPv6 = b.number(Netdev, "192.0.2.2", "2001:db8::2")
	return a, b
}

// Routed returns two hosts with a router between them: 192.0.2.1 or
// 2001:db8::1, and 198.51.100.1 or 2001:db8:1::1. The router's interfaces are
// "to-a" and "to-b". All links have that MTU.
func Routed(t testing.TB, mtu int) (a, router, b *Host) {
	t.Helper()
	router = NewHost(t)
	router.Sysctl("net/ipv4/ip_forward", "1")
	router.Sysctl("net/ipv6/conf/all/forwarding", "1")
	attach := func(netdev, net4, net6 string) *Host {
		h := NewHost(t)
		Cable(h, Netdev, router, netdev, mtu)
		h.IPv4, h.IPv6 = h.number(Netdev, net4+"1", net6+"1")
		via4, via6 := router.number(netdev, net4+"254", net6+"fe")
		h.IP("route add default via "+via4.String(), "route add default via "+via6.String())
		return h
	}
	a = attach("to-a", "192.0.2.", "2001:db8::")
	b = attach("to-b", "198.51.100.", "2001:db8:1::")
	return a, router, b
}

// Cable joins two hosts with a veth pair that is up. IPv6 addresses on it can be
// used at once.
func Cable(a *Host, netdevA string, b *Host, netdevB string, mtu int) {
	a.t.Helper()
	a.Sysctl("net/ipv6/conf/default/accept_dad", "0")
	b.Sysctl("net/ipv6/conf/default/accept_dad", "0")
	far := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), b.namespace.Fd())
	// Linux tells of a veth's carrier up to a second late if its ends have the same
	// index, and sends no IPv6 until then.
	index := 100 + int(lastIndex.Add(2))
	a.IP(fmt.Sprintf("link add %s index %d mtu %d up type veth peer name %s index %d mtu %d netns %s",
		netdevA, index, mtu, netdevB, index+1, mtu, far))
	b.IP("link set " + netdevB + " up")
	a.awaitIPv6(netdevA, mtu)
	b.awaitIPv6(netdevB, mtu)
}

var lastIndex atomic.Int32

// awaitIPv6 waits for the link-local address that shows that IPv6 has seen the carrier.
func (h *Host) awaitIPv6(netdev string, mtu int) {
	h.t.Helper()
	const minIPv6MTU = 1280
	if mtu < minIPv6MTU {
		return
	}
	for range 1000 {
		if h.Run("ip", "-6", "address", "show", "dev", netdev, "-tentative") != "" {
			return
		}
		time.Sleep(5 * time.Millisecond)
	}
	h.t.Fatalf("netns: %s gets no link-local address", netdev)
}

func (h *Host) number(netdev, ipv4, ipv6 string) (netip.Addr, netip.Addr) {
	h.t.Helper()
	h.IP("address add "+ipv4+"/24 dev "+netdev, "address add "+ipv6+"/64 dev "+netdev+" nodad")
	return netip.MustParseAddr(ipv4), netip.MustParseAddr(ipv6)
}

// Do runs f on the host. The sockets that f opens and the processes that it
// starts stay there, but its goroutines do not run there. So code that opens
// sockets in the background, as a device may, needs Start.
func (h *Host) Do(f func()) {
	h.t.Helper()
	h.visit(func() error { return unix.Setns(int(h.namespace.Fd()), unix.CLONE_NEWNET) }, f)
}

const ownNamespace = "/proc/thread-self/ns/net"

// visit runs f in the namespace that enter takes the thread to.
func (h *Host) visit(enter func() error, f func()) {
	h.t.Helper()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open(ownNamespace)
	h.check(err)
	defer home.Close()
	h.check(enter())
	defer func() {
		if err := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); err != nil {
			panic(fmt.Sprint("netns: a thread cannot return from a host: ", err))
		}
	}()
	f()
}

// IP runs commands of ip(8) on the host, such as "link set eth0 down".
func (h *Host) IP(commands ...string) {
	h.t.Helper()
	var err error
	h.Do(func() { err = IP(commands...) })
	h.check(err)
}

// Run runs a program on the host, such as tc, and returns what it printed.
func (h *Host) Run(program string, args ...string) string {
	h.t.Helper()
	var out []byte
	var err error
	h.Do(func() { out, err = exec.Command(program, args...).CombinedOutput() })
	if err != nil {
		h.t.Fatalf("netns: %s %s: %v: %s", program, strings.Join(args, " "), err, out)
	}
	return string(out)
}

// Sysctl sets a value of the host's own, such as "net/ipv4/ip_forward".
func (h *Host) Sysctl(name, value string) {
	h.t.Helper()
	if !strings.HasPrefix(name, "net/") {
		h.t.Fatalf("netns: %s is not a setting of one network namespace", name)
	}
	var err error
	h.Do(func() { err = os.WriteFile("/proc/sys/"+name, []byte(value), 0) })
	h.check(err)
}

func (h *Host) check(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal("netns: ", err)
	}
}
