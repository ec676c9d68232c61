//go:build linux && (amd64 || arm64)

package fakekernel

import (
	"encoding/binary"

	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
)

func checkQueryDevice(c *Command, req *abi.ExQueryDevice) { c.require(allZero(abi.Bytes(req))) }

func queryDevice(c *Command, _ *abi.ExQueryDevice, resp *abi.ExQueryDeviceResp) error {
	a := c.Context.kernel.attr
	resp.Base = abi.QueryDeviceResp{
		MaxMRSize: a.MaxMRSize, PageSizeCap: a.PageSizes,
		VendorID: a.VendorID, VendorPartID: a.PartID, HWVer: a.HardwareVersion,
		DeviceCapFlags: uint32(a.Caps), AtomicCap: uint32(a.Atomics),
		MaxQP: uint32(a.MaxQP), MaxQPWR: uint32(a.MaxQPDepth), MaxSGE: uint32(a.MaxSGE), MaxSGERd: uint32(a.MaxReadSGE),
		MaxCQ: uint32(a.MaxCQ), MaxCQE: uint32(a.MaxCQDepth),
		MaxMR: uint32(a.MaxMR), MaxPD: uint32(a.MaxPD), MaxMW: uint32(a.MaxMW), MaxAH: uint32(a.MaxAH),
		MaxQPRdAtom: uint32(a.MaxResponderResources), MaxResRdAtom: uint32(a.TotalResponderResources),
		MaxQPInitRdAtom: uint32(a.MaxInitiatorDepth),
		MaxMcastGrp:     uint32(a.MaxMulticastGroups), MaxMcastQPAttach: uint32(a.MaxMulticastQPsPerGroup),
		MaxTotalMcastQPAttach: uint32(a.TotalMulticastAttachments),
		MaxSRQ:                uint32(a.MaxSRQ), MaxSRQWR: uint32(a.MaxSRQDepth), MaxSRQSGE: uint32(a.MaxSRQSGE),
		MaxPkeys: uint16(a.MaxPKeys), LocalCAAckDelay: a.LocalACKDelay, PhysPortCnt: a.Ports,
	}
	binary.BigEndian.PutUint64(resp.Base.NodeGUID[:], uint64(a.NodeGUID))
	binary.BigEndian.PutUint64(resp.Base.SysImageGUID[:], uint64(a.SystemImageGUID))
	resp.DeviceCapFlagsEx, resp.ResponseLength = uint64(a.Caps), responseLength[abi.ExQueryDeviceResp](c)
	return nil
}

func (c *Command) requirePort(port uint8) {
	c.require(port >= 1 && port <= c.Context.kernel.attr.Ports)
}

func queryPort(c *Command, req *abi.QueryPort, resp *abi.QueryPortResp) error {
	a, err := c.Context.kernel.verbs.QueryPort(c.Context.hca, req.PortNum)
	*resp = abi.QueryPortResp{
		PortCapFlags: uint32(a.Caps), MaxMsgSz: a.MaxMessage, BadPkeyCntr: a.BadPKeys, QkeyViolCntr: a.BadQKeys,
		GIDTblLen: uint32(a.GIDTableLen), PkeyTblLen: uint16(a.PKeyTableLen),
		LID: a.LID, SMLID: a.SMLID, LMC: a.LMC, SMSL: a.SMServiceLevel, MaxVLNum: a.MaxVLs,
		State: uint8(a.State), PhysState: uint8(a.PhysicalState), LinkLayer: uint8(a.LinkLayer),
		MaxMTU: uint8(a.MaxMTU), ActiveMTU: uint8(a.ActiveMTU), ActiveWidth: uint8(a.Width), ActiveSpeed: uint8(a.Speed),
		SubnetTimeout: a.SubnetTimeout, InitTypeReply: a.InitTypeReply,
	}
	return err
}
