//go:build !linux

package shm

import (
	"net/netip"

	"github.com/verbena/verbena/drivers/rxe/internal/link"
	"github.com/verbena/verbena/verbs/driver"
)

// Paths is always nil on this system: all traffic uses UDP.
type Paths struct{}

func Listen(Host) *Paths                             { return nil }
func (*Paths) Dial(netip.AddrPort)                   {}
func (*Paths) To(netip.AddrPort) link.Local          { return nil }
func (*Paths) InUse() bool                           { return false }
func (*Paths) Poll(link.Receiver) bool               { return false }
func (*Paths) Watch() bool                           { return true }
func (*Paths) Flush()                                {}
func (*Paths) Share(int, int64, []byte) *link.Region { return nil }
func (*Paths) Unshare(*link.Region)                  {}
func (*Paths) AddCounters(driver.Counters)           {}

func (*Paths) Close() <-chan struct{} {
	stopped := make(chan struct{})
	close(stopped)
	return stopped
}
