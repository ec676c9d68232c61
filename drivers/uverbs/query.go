package uverbs

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"unsafe"

	core "github.com/verbena/verbena/internal/kernel/uverbs"
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/verbs/driver"
)

// QueryDevice returns what the kernel says of the device. A driver needs it only
// for the part of the answer that is its own.
func (c *Context) QueryDevice(u UData) (driver.DeviceAttr, error) {
	var resp abi.ExQueryDeviceResp
	if err := c.command(abi.CmdExQueryDevice, Bytes(&abi.ExQueryDevice{}), Bytes(&resp), u); err != nil {
		return driver.DeviceAttr{}, fmt.Errorf("query the device: %w", err)
	}
	r := &resp.Base
	n := func(limit uint32) int { return int(min(limit, math.MaxInt32)) }
	firmware := c.Device.Attr("fw_ver")
	if firmware == "" {
		firmware = fmt.Sprintf("%d.%d.%d", r.FWVer>>32&0xffff, r.FWVer>>16&0xffff, r.FWVer&0xffff)
	}
	address, node := c.dev.Location()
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

		PCIAddress: address, NUMANode: node, OnDemand: core.OnDemand(resp.ODPCaps, resp.XRCODPCaps),
	}, nil
}

// queryPort returns what a port is now.
func (c *Context) queryPort(port uint8) (driver.PortAttr, error) {
	if err := c.limits.CheckPort(port); err != nil {
		return driver.PortAttr{}, err
	}
	var resp abi.QueryPortRespEx
	err := c.NewCall(abi.ObjectDevice, abi.MethodQueryPort).
		Uint64(abi.AttrQueryPortPortNum, uint64(port)).Out(abi.AttrQueryPortResp, Bytes(&resp)).Run()
	if errors.Is(err, errors.ErrUnsupported) {
		err = c.command(abi.CmdQueryPort, Bytes(&abi.QueryPort{PortNum: port}), Bytes(&resp.LegacyResp), UData{})
	}
	if err != nil {
		return driver.PortAttr{}, err
	}
	r := &resp.LegacyResp
	speed := max(uint32(r.ActiveSpeed), resp.ActiveSpeedEx())
	return driver.PortAttr{
		State: driver.PortState(r.State), PhysicalState: driver.PhysicalState(r.PhysState), LinkLayer: driver.LinkLayer(r.LinkLayer),
		MaxMTU: driver.MTU(r.MaxMTU), ActiveMTU: driver.MTU(r.ActiveMTU), Width: driver.LinkWidth(r.ActiveWidth), Speed: driver.LinkSpeed(speed),
		Caps: driver.PortCaps(r.PortCapFlags), Caps2: driver.PortCaps2(resp.PortCapFlags2), MaxMessage: min(r.MaxMsgSz, 1<<31),
		GIDTableLen: int(r.GIDTblLen), PKeyTableLen: int(r.PkeyTblLen), GRHRequired: r.Flags&abi.QPFGRHRequired != 0,
		LID: r.LID, LMC: r.LMC, SMLID: r.SMLID, SMServiceLevel: r.SMSL, SubnetTimeout: r.SubnetTimeout, InitTypeReply: r.InitTypeReply,
		MaxVLs: r.MaxVLNum, BadPKeys: r.BadPkeyCntr, BadQKeys: r.QkeyViolCntr,
	}, nil
}

// QueryGIDs returns the entries in use of a port's GID table.
func (c *Context) QueryGIDs(port uint8) ([]driver.GIDEntry, error) {
	return c.dev.GIDTable(&c.limits, port, func(entries []abi.GIDEntry) (int, error) {
		const size = unsafe.Sizeof(abi.GIDEntry{})
		var n uint64
		err := c.NewCall(abi.ObjectDevice, abi.MethodQueryGIDTable).
			Uint64(abi.AttrQueryGIDTableEntrySize, uint64(size)).Uint32(abi.AttrQueryGIDTableFlags, 0).
			Out(abi.AttrQueryGIDTableRespEntries, unsafe.Slice((*byte)(unsafe.Pointer(&entries[0])), len(entries)*int(size))). // the same memory, which holds no pointer
			Out(abi.AttrQueryGIDTableRespNumEntries, Bytes(&n)).Run()
		return int(min(n, uint64(len(entries)))), err
	})
}
