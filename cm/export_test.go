package cm

import (
	"net/netip"
	"testing"

	"github.com/verbena/verbena/internal/netwatch"
)

// HideLinks keeps the tests' wildcard listeners off this host's networks.
func HideLinks() {
	watchLinks = func(func([]netwatch.Link)) func() { return func() {} }
}

// FakeLinks gives the next wildcard listener these links, and returns how to change them.
func FakeLinks(t *testing.T, links ...netwatch.Link) (change func(...netwatch.Link)) {
	t.Cleanup(HideLinks)
	var changed func([]netwatch.Link)
	watchLinks = func(f func([]netwatch.Link)) func() {
		changed = f
		changed(links)
		return func() {}
	}
	return func(links ...netwatch.Link) { changed(links) }
}

// FakeHostAddress has the host seem to have only that address, to one who asks whose it is.
func FakeHostAddress(t *testing.T, addr netip.Addr) {
	t.Cleanup(func() { listLinks = netwatch.List })
	listLinks = func() ([]netwatch.Link, error) { return []netwatch.Link{{Addrs: []netip.Addr{addr}}}, nil }
}

// LookAtQP does what the device's timer does.
func (c *Conn) LookAtQP() { c.stopIfFailed() }

// Unwatch takes the connection out of the rounds of the device's timer.
func (c *Conn) Unwatch() { c.device.watcher.remove(c) }
