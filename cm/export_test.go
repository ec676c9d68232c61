package cm

import (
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

// LookAtQP does what the device's timer does.
func (c *Conn) LookAtQP() { c.stopIfFailed() }

// Unwatch takes the connection out of the rounds of the device's timer.
func (c *Conn) Unwatch() { c.device.watcher.remove(c) }
