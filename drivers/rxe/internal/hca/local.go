package hca

import (
	"net/netip"

	"github.com/verbena/verbena/drivers/rxe/internal/link"
	"github.com/verbena/verbena/verbs/driver"
)

// localPaths is where a path other than UDP joins the device. There is none.
type localPaths struct{}

func (*localPaths) inUse() bool                             { return false }
func (*Device) listenLocally()                              {}
func (*Device) dialLocally(netip.AddrPort)                  {}
func (*Device) preferLocal(*peer)                           {}
func (*Device) pollLocalPaths() bool                        { return false }
func (*Device) flushLocalPaths()                            {}
func (*Device) watchLocalPaths() bool                       { return true }
func (*Device) stopLocalPaths()                             {}
func (*Device) addLocalCounters(driver.Counters)            {}
func (*Device) share(*driver.MRConfig, []byte) *link.Region { return nil }
func (*Device) unshare(*link.Region)                        {}
