package uverbs

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/verbs/driver"
)

func (c *Context) queryDevice() (driver.DeviceAttr, error) {
	var resp abi.ExQueryDeviceResp
	if err := c.Command(abi.CmdExQueryDevice, abi.Bytes(&abi.ExQueryDevice{}), abi.Bytes(&resp), UData{}); err != nil {
		return driver.DeviceAttr{}, fmt.Errorf("query the device: %w", err)
	}
	r := &resp.Base
	n := func(limit uint32) int { return int(min(limit, math.MaxInt32)) }
	firmware := c.Device.Attr("fw_ver")
	if firmware == "" {
		firmware = fmt.Sprintf("%d.%d.%d", r.FWVer>>32&0xffff, r.FWVer>>16&0xffff, r.FWVer&0xffff)
	}
	return driver.DeviceAttr{
		Firmware: firmware, VendorID: r.VendorID, PartID: r.VendorPartID, HardwareVersion: r.HWVer, Ports: r.PhysPortCnt,
		NodeGUID:        driver.GUID(binary.BigEndian.Uint64(r.NodeGUID[:])),
		SystemImageGUID: driver.GUID(binary.BigEndian.Uint64(r.SysImageGUID[:])),
		Caps:            driver.DeviceCaps(uint64(r.DeviceCapFlags) | resp.DeviceCapFlagsEx),
		Atomics:         driver.AtomicCap(min(r.AtomicCap, uint32(driver.AtomicGlobal))),

		MaxPD: n(r.MaxPD), MaxMR: n(r.MaxMR), MaxMRSize: r.MaxMRSize, PageSizes: r.PageSizeCap,
		MaxMW: n(r.MaxMW), MaxAH: n(r.MaxAH), MaxPKeys: int(r.MaxPkeys), MaxCQ: n(r.MaxCQ), MaxCQDepth: n(r.MaxCQE),
		MaxQP: n(r.MaxQP), MaxQPDepth: n(r.MaxQPWR), MaxSGE: n(r.MaxSGE), MaxReadSGE: n(r.MaxSGERd),
		MaxInitiatorDepth: n(r.MaxQPInitRdAtom), MaxResponderResources: n(r.MaxQPRdAtom), TotalResponderResources: n(r.MaxResRdAtom),
		MaxSRQ: n(r.MaxSRQ), MaxSRQDepth: n(r.MaxSRQWR), MaxSRQSGE: n(r.MaxSRQSGE),
		MaxMulticastGroups: n(r.MaxMcastGrp), MaxMulticastQPsPerGroup: n(r.MaxMcastQPAttach), TotalMulticastAttachments: n(r.MaxTotalMcastQPAttach),
		LocalACKDelay: r.LocalCAAckDelay,
	}, nil
}

// QueryPort returns what a port is now.
func (c *Context) QueryPort(port uint8) (driver.PortAttr, error) {
	if err := c.CheckPort(port); err != nil {
		return driver.PortAttr{}, err
	}
	var resp abi.QueryPortRespEx
	err := c.NewCall(abi.ObjectDevice, abi.MethodQueryPort).
		Uint64(abi.AttrQueryPortPortNum, uint64(port)).Out(abi.AttrQueryPortResp, abi.Bytes(&resp)).Run()
	if errors.Is(err, errors.ErrUnsupported) {
		err = c.Command(abi.CmdQueryPort, abi.Bytes(&abi.QueryPort{PortNum: port}), abi.Bytes(&resp.LegacyResp), UData{})
	}
	if err != nil {
		return driver.PortAttr{}, err
	}
	r := &resp.LegacyResp
	speed := max(uint32(r.ActiveSpeed), resp.ActiveSpeedEx())
	return driver.PortAttr{
		State: driver.PortState(r.State), PhysicalState: driver.PhysicalState(r.PhysState), LinkLayer: driver.LinkLayer(r.LinkLayer),
		MaxMTU: driver.MTU(r.MaxMTU), ActiveMTU: driver.MTU(r.ActiveMTU), Width: driver.LinkWidth(r.ActiveWidth), Speed: driver.LinkSpeed(speed),
		Caps: driver.PortCaps(r.PortCapFlags), Caps2: driver.PortCaps2(resp.PortCapFlags2), MaxMessage: r.MaxMsgSz,
		GIDTableLen: int(r.GIDTblLen), PKeyTableLen: int(r.PkeyTblLen), GRHRequired: r.Flags&abi.QPFGRHRequired != 0,
		LID: r.LID, LMC: r.LMC, SMLID: r.SMLID, SMServiceLevel: r.SMSL, SubnetTimeout: r.SubnetTimeout, InitTypeReply: r.InitTypeReply,
		MaxVLs: r.MaxVLNum, BadPKeys: r.BadPkeyCntr, BadQKeys: r.QkeyViolCntr,
	}, nil
}

// QueryGIDs returns the entries in use of a port's GID table.
func (c *Context) QueryGIDs(port uint8) ([]driver.GIDEntry, error) {
	return c.Device.GIDTable(&c.Limits, port, func(entries []abi.GIDEntry) (int, error) {
		const size = unsafe.Sizeof(abi.GIDEntry{})
		var n uint64
		err := c.NewCall(abi.ObjectDevice, abi.MethodQueryGIDTable).
			Uint64(abi.AttrQueryGIDTableEntrySize, uint64(size)).Uint32(abi.AttrQueryGIDTableFlags, 0).
			Out(abi.AttrQueryGIDTableRespEntries, unsafe.Slice((*byte)(unsafe.Pointer(&entries[0])), len(entries)*int(size))). // the same memory, which holds no pointer
			Out(abi.AttrQueryGIDTableRespNumEntries, abi.Bytes(&n)).Run()
		return int(min(n, uint64(len(entries)))), err
	})
}

// maxGIDs is how many entries fit in an attribute.
const maxGIDs = math.MaxUint16 / int(unsafe.Sizeof(abi.GIDEntry{}))

// GIDTable returns the entries in use of a port's table. It asks query for
// those of all ports at once, and reads sysfs if that fails.
//
// A kernel whose devices are shared among network namespaces shows each the GIDs
// of all. If this namespace has GIDs of its own, the others count as holes, so
// that no container takes its neighbour's address.
func (d *Device) GIDTable(l *Limits, port uint8, query func([]abi.GIDEntry) (int, error)) ([]driver.GIDEntry, error) {
	if err := l.CheckPort(port); err != nil {
		return nil, err
	}
	ethernet := l.Ports[port-1].LinkLayer == driver.LinkEthernet
	room := 1
	for _, p := range l.Ports {
		room += p.GIDTableLen
	}
	raw := make([]abi.GIDEntry, min(room, maxGIDs))
	n, err := query(raw)
	if err != nil {
		return d.gidsFromSysfs(port, ethernet)
	}
	var all, own []driver.GIDEntry
	for _, r := range raw[:n] {
		if r.PortNum != uint32(port) || !ethernet && [8]byte(r.GID[8:]) == [8]byte{} {
			continue
		}
		entry := driver.GIDEntry{Index: int(r.GIDIndex), GID: r.GID, Type: driver.GIDType(r.GIDType)}
		if r.NetdevIfindex != 0 {
			entry.Netdev = d.PortAttr(int(port), fmt.Sprintf("gid_attrs/ndevs/%d", r.GIDIndex))
		}
		all = append(all, entry)
		if entry.Netdev != "" && d.NetdevIndex(entry.Netdev) == int(r.NetdevIfindex) {
			own = append(own, entry)
		}
	}
	if own != nil {
		all = own
	}
	slices.SortFunc(all, func(a, b driver.GIDEntry) int { return a.Index - b.Index })
	return all, nil
}

func (d *Device) gidsFromSysfs(port uint8, ethernet bool) ([]driver.GIDEntry, error) {
	var entries []driver.GIDEntry
	for _, gid := range d.GIDs(int(port)) {
		entry := driver.GIDEntry{Index: gid.Index, GID: gid.GID, Netdev: gid.Netdev}
		if gid.RoCEv2 {
			entry.Type = driver.GIDRoCEv2
		} else if ethernet {
			entry.Type = driver.GIDRoCEv1
		}
		entries = append(entries, entry)
	}
	if d.Check() {
		return nil, iface.ErrRemoved
	}
	return entries, nil
}

// QueryPKey returns an entry of a port's partition table.
func (d *Device) QueryPKey(l *Limits, port uint8, index int) (uint16, error) {
	if err := l.CheckPKey(port, index); err != nil {
		return 0, err
	}
	pkey, err := d.PKey(int(port), index)
	if d.Check() {
		return 0, iface.ErrRemoved
	}
	return pkey, err
}

// QueryCounters returns a port's counters.
func (d *Device) QueryCounters(l *Limits, port uint8) (driver.Counters, error) {
	if err := l.CheckPort(port); err != nil {
		return nil, err
	}
	counters := d.Counters(int(port))
	if d.Check() {
		return nil, iface.ErrRemoved
	}
	return counters, nil
}
