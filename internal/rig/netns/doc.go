// Package netns runs the current program again in network, PID and mount
// namespaces of its own. Its traffic can then reach no other host, its ports
// clash with nobody's, and when it ends the kernel ends all that it started.
//
//	if !netns.Inside() {
//		status, err := netns.Rerun()
//		...
//		os.Exit(status)
//	}
//	err := netns.Prepare()
//
// Tests behind the tag lab can build a network of hosts in there, and run parts
// of themselves on those hosts:
//
//	func TestMain(m *testing.M) { netns.Main(m, netns.Roles{"server": serve}) }
//
//	a, b := netns.Pair(t, 1500)
//	server := b.Start("server", b.IPv4.String())
//	server.Hear() // a line that serve prints
//	a.Do(func() { conn, err = net.Dial("tcp", "192.0.2.2:7000") })
//	a.IP("link set eth0 down")
//	server.Kill()
//
// It works on Linux, for root and, where user namespaces are allowed, for others.
package netns
