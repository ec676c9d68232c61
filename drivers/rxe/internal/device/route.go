package device

import (
	"cmp"
	"fmt"
	"net/netip"

	"github.com/verbena/verbena/drivers/rxe/internal/queue"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

// route checks a path.
func (d *Device) route(path *driver.AHAttr, allowMulticast bool) (wire.Route, error) {
	to, own := path.GID.Addr(), d.Addr().Addr()
	var problem string
	switch {
	case path.Port != 1:
		problem = fmt.Sprintf("Port is %d, and the device has only port 1", path.Port)
	case path.GID.IsZero() || to.IsUnspecified():
		problem = "GID is unset, and RoCE addresses peers by GID"
	case path.GIDIndex != 0:
		problem = fmt.Sprintf("GIDIndex is %d, and the table has only index 0", path.GIDIndex)
	case to.Is4() != own.Is4():
		problem = fmt.Sprintf("GID %v and the device's address %v are of different IP versions", to, own)
	case to.IsMulticast() && !allowMulticast:
		problem = fmt.Sprintf("GID %v is a multicast group, which only UD can send to", to)
	case path.ServiceLevel > 15 || path.FlowLabel >= 1<<20:
		problem = "ServiceLevel has more than 4 bits, or FlowLabel more than 20"
	default:
		return wire.Route{To: netip.AddrPortFrom(to, cmp.Or(path.UDPPort, wire.Port)), TrafficClass: path.TrafficClass, HopLimit: path.HopLimit, Flow: path.FlowLabel}, nil
	}
	return wire.Route{}, fmt.Errorf("%w: the path's %s", driver.ErrInvalid, problem)
}

func (d *Device) createAH(domain driver.Handle, attr driver.AHAttr) (driver.Handle, error) {
	return create(d, kindAH, func() (driver.Handle, error) {
		route, err := d.route(&attr, true)
		if err != nil {
			return nil, err
		}
		return &queue.AH{PD: &domain.(*pd).PD, Route: route}, nil
	})
}

func (d *Device) destroyAH(driver.Handle) error {
	return d.destroy(kindAH, func() error { return nil })
}
