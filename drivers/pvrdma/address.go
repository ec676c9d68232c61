//go:build linux && (amd64 || arm64)

package pvrdma

import (
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/verbena/verbena/drivers/pvrdma/internal/device"
	"github.com/verbena/verbena/drivers/pvrdma/internal/neighbor"
	"github.com/verbena/verbena/drivers/uverbs"
	"github.com/verbena/verbena/verbs/driver"
)

// createAH makes no kernel object: the kernel's driver has no address handles
// for programs, and each datagram's WQE carries the whole address.
func createAH(ah *uverbs.AH) error {
	path := &ah.Attr
	if path.GID.Addr().IsMulticast() {
		return fmt.Errorf("multicast GID %v: %w", path.GID.Addr(), errors.ErrUnsupported)
	}
	gids, err := ah.Context.QueryGIDs(path.Port)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(gids, func(e driver.GIDEntry) bool { return e.Index == path.GIDIndex })
	if i < 0 {
		return fmt.Errorf("%w: GIDIndex %d is a hole in the GID table of port %d", driver.ErrInvalid, path.GIDIndex, path.Port)
	}
	mac, err := nextHop(&gids[i], path.GID)
	if err != nil {
		return fmt.Errorf("%w: GID %v cannot be reached from GIDIndex %d: %w", driver.ErrInvalid, path.GID.Addr(), path.GIDIndex, err)
	}
	av := &device.AV{
		PortPD:            uint32(path.Port)<<24 | uint32(ah.PD.Private.(pdHandle)),
		SLTClassFlowLabel: uint32(path.TrafficClass)<<20 | path.FlowLabel,
		DGID:              path.GID, GIDIndex: uint8(path.GIDIndex), HopLimit: path.HopLimit, SrcPathBits: path.PathBits | device.AVGlobal,
	}
	copy(av.DMAC[:], mac)
	ah.Private = av
	return nil
}

// nextHop finds the MAC address to send to, by the rules that the kernel applies
// to a connected QP.
func nextHop(source *driver.GIDEntry, to driver.GID) (net.HardwareAddr, error) {
	if addr := to.Addr(); source.Type == driver.GIDRoCEv1 && addr.Is6() && addr.IsLinkLocalUnicast() {
		// RoCE v1 needs no IP, and such a GID is the modified EUI-64 of the port.
		return net.HardwareAddr{to[8] ^ 2, to[9], to[10], to[13], to[14], to[15]}, nil
	}
	return neighbor.Resolve(source.Netdev, source.GID.Addr(), to.Addr())
}
