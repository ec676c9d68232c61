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
// It works on Linux, for root and, where user namespaces are allowed, for others.
package netns
