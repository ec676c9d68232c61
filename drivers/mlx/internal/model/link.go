//go:build linux && (amd64 || arm64)

package model

import (
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/internal/rig/fakekernel"
	"github.com/verbena/verbena/verbs/driver"
)

// The backend is a RoCE device. As InfiniBand, the model is a subnet of one port
// with these addresses, and sends whatever names them to the backend's own GID.
const (
	LID = 0x0211
	// noQP is where packets go that have no route. They stay in the backend.
	noQP = 0xfffffe
)

var (
	subnetGID = driver.GID{0: 0xfe, 1: 0x80, 8: 0x00, 0x02, 0xc9, 0x03, 0x00, 0xa1, 0xb2, 0xc3}
	// nextHop is the MAC address that every path on Ethernet resolves to.
	nextHop = [6]byte{0x02, 0x11, 0x22, 0x33, 0x44, 0x55}
)

func (d *Device) sysfs() map[string]string {
	files := map[string]string{"fw_ver": "16.35.2000", "board_id": "MODEL"}
	if d.config.InfiniBand {
		for _, entry := range d.gids {
			files[fmt.Sprint("ports/1/gids/", entry.Index)] = netip.IPv6Unspecified().StringExpanded()
		}
		files["ports/1/link_layer"] = "InfiniBand"
		files["ports/1/gids/0"] = netip.AddrFrom16(subnetGID).StringExpanded()
		files["ports/1/gid_attrs/types/0"], files["ports/1/gid_attrs/ndevs/0"] = "IB/RoCE v1", ""
	}
	return files
}

func (d *Device) queryPort(c *fakekernel.Command, next func() error) error {
	err := next()
	if resp := c.Resp.(*abi.QueryPortResp); d.config.InfiniBand {
		resp.LinkLayer, resp.LID, resp.SMLID, resp.GIDTblLen = uint8(driver.LinkInfiniBand), LID, 1, 1
		resp.PortCapFlags &^= uint32(driver.PortCapIPBasedGIDs)
	}
	return err
}

// checkPath follows mlx5_set_path and mlx5r_ib_rate.
func (d *Device) checkPath(global, gidIndex, rate uint8) error {
	if global == 0 && !d.config.InfiniBand || global != 0 && d.config.InfiniBand && gidIndex != 0 || rate == 1 || rate > 24 {
		return unix.EINVAL
	}
	return nil
}

// createAH follows mlx5_ib_create_ah.
func (d *Device) createAH(c *fakekernel.Command, next func() error) error {
	a := &c.Req.(*abi.CreateAH).Attr
	if err := d.checkPath(a.IsGlobal, a.GRH.SGIDIndex, a.StaticRate); err != nil {
		return err
	}
	if d.config.InfiniBand {
		*a = abi.AHAttr{PortNum: a.PortNum, IsGlobal: 1, GRH: abi.GlobalRoute{DGID: d.gids[0].GID, SGIDIndex: uint8(d.gids[0].Index)}}
		return next()
	}
	if len(c.DriverOut) < 10 {
		return unix.EINVAL
	}
	host.PutUint32(c.DriverOut, 10)
	copy(c.DriverOut[4:], nextHop[:])
	return next()
}

// backendGroup returns the IPv4 group that stands for one of InfiniBand. It ends
// in the backend's own address, which keeps the groups of two models apart.
func (d *Device) backendGroup(gid driver.GID) driver.GID {
	if !slices.Contains(d.groups, gid) {
		d.groups = append(d.groups, gid)
	}
	own := d.gids[0].GID
	return driver.GIDFromAddr(netip.AddrFrom4([4]byte{239, uint8(slices.Index(d.groups, gid)), own[14], own[15]}))
}

// multicast follows ib_attach_mcast and ib_detach_mcast.
func (d *Device) multicast(c *fakekernel.Command, next func() error) error {
	req, attach := c.Req.(*abi.AttachMcast)
	if !attach {
		req = (*abi.AttachMcast)(c.Req.(*abi.DetachMcast))
	}
	if d.config.InfiniBand {
		if req.GID[0] != 0xff || req.MLID < 0xc000 || req.MLID == 0xffff {
			return unix.EINVAL
		}
		req.GID = d.backendGroup(req.GID)
	}
	return next()
}

// reaches reports whether a path on InfiniBand leads to the port.
func reaches(lid uint16, global bool, gid driver.GID) bool {
	return lid == LID && (!global || gid == subnetGID)
}

// routeConnection turns the path of a connected QP into one of the backend.
func (d *Device) routeConnection(req *abi.ModifyQP) {
	if !d.config.InfiniBand {
		return
	}
	if !reaches(req.Dest.DLID, req.Dest.IsGlobal != 0, req.Dest.DGID) {
		req.DestQPNum = noQP
	}
	req.Dest = abi.QPDest{PortNum: req.Dest.PortNum, IsGlobal: 1, DGID: d.gids[0].GID, SGIDIndex: uint8(d.gids[0].Index), HopLimit: 1}
}

// readAddress decodes the address vector of a UD WQE.
func (d *Device) readAddress(av []byte, r *request) {
	routing := be.Uint32(av[28:])
	r.wr.QKey, r.wr.RemoteQPN = be.Uint32(av), be.Uint32(av[8:])&0xffffff
	if av[8] != 0x80 {
		d.fault("the address vector is not marked as one of 48 bytes: % x", av)
	}
	global := routing>>30&1 != 0
	r.path = driver.AHAttr{Port: 1}
	if global || !d.config.InfiniBand {
		r.path.GID, r.path.GIDIndex = driver.GID(av[32:]), int(routing>>20&0xff)
		r.path.TrafficClass, r.path.HopLimit, r.path.FlowLabel = av[26], av[27], routing&0xfffff
	}
	if d.config.InfiniBand {
		r.path.LID, r.path.ServiceLevel = be.Uint16(av[14:]), av[12]&0xf
		return
	}
	r.path.ServiceLevel = av[12] >> 1 & 7
	if [6]byte(av[20:]) != nextHop || global || be.Uint16(av[14:]) < 0xc000 {
		d.fault("a RoCE v2 address vector needs the next hop, no GRH bit, and a source port from 0xc000 on: % x", av)
	}
}

// routeDatagram returns the backend's path and destination for a UD request.
func (d *Device) routeDatagram(r *request) (driver.AHAttr, uint32) {
	if !d.config.InfiniBand {
		return r.path, r.wr.RemoteQPN
	}
	path := driver.AHAttr{Port: 1, GID: d.gids[0].GID, GIDIndex: d.gids[0].Index, HopLimit: 1}
	switch {
	case r.path.LID >= 0xc000 && r.path.GID[0] == 0xff:
		path.GID = d.backendGroup(r.path.GID)
	case !reaches(r.path.LID, !r.path.GID.IsZero(), r.path.GID):
		return path, noQP
	}
	return path, r.wr.RemoteQPN
}

// describeSender fills in who sent a message, and on InfiniBand puts that
// link's global route header in the place of the backend's.
func (d *Device) describeSender(e *cqe, r *request, wc *driver.WC) {
	const hasGRH = 1 << 28
	source := wc.SrcQPN | uint32(wc.ServiceLevel)<<24
	if wc.Flags&driver.WCWithGRH != 0 {
		source |= hasGRH
	}
	if d.config.InfiniBand {
		be.PutUint16(e[22:], LID)
		if sender := d.qp(wc.SrcQPN); sender != nil && source&hasGRH != 0 {
			path := sender.lastPath
			source = wc.SrcQPN | uint32(path.ServiceLevel)<<24
			if !path.GID.IsZero() {
				source |= hasGRH
				ctx := r.receiver.object.Context
				r.access(ctx, globalRouteHeader(path, wc), ctx.Memory.Write)
			}
		}
	}
	be.PutUint32(e[24:], source)
}

func globalRouteHeader(path driver.AHAttr, wc *driver.WC) []byte {
	const headersAndCRC, nextIsTransport = 12 + 8 + 4, 0x1b
	length := (wc.Len-driver.GRHLen+3)&^3 + headersAndCRC
	if wc.Flags&driver.WCWithImm != 0 {
		length += 4
	}
	grh := be.AppendUint32(nil, 6<<28|uint32(path.TrafficClass)<<20|path.FlowLabel)
	grh = append(be.AppendUint16(grh, uint16(length)), nextIsTransport, path.HopLimit)
	return append(append(grh, subnetGID[:]...), path.GID[:]...)
}
