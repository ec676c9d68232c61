//go:build linux && ibverbs

package main

// #include "verbs.h"
import "C"

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"syscall"
	"unsafe"

	"github.com/verbena/verbena/verbs"
)

//export verbena_query_device
func verbena_query_device(c *C.struct_ibv_context, out *C.struct_ibv_device_attr_ex, size C.size_t) C.long {
	ctx, err := findContext(c)
	if err != nil {
		return status(err)
	}
	attr, err := ctx.hca.QueryDevice()
	if err != nil {
		return status(err)
	}
	if attr.SystemImageGUID == attr.NodeGUID {
		attr.SystemImageGUID = ctx.device.guid()
	}
	attr.NodeGUID = ctx.device.guid()
	extended := C.struct_ibv_device_attr_ex{
		orig_attr:           deviceAttr(&attr),
		device_cap_flags_ex: C.uint64_t(attr.Caps &^ unservedCaps),
		phys_port_cnt_ex:    C.uint32_t(attr.Ports),
		odp_caps:            onDemandCaps(attr.OnDemand),
		xrc_odp_caps:        C.uint32_t(attr.OnDemand.XRC),
	}
	if attr.Features&verbs.FeatureTimestamps != 0 {
		extended.completion_timestamp_mask = math.MaxInt64
		extended.hca_core_clock = 1_000_000 // in kHz, so a tick is a nanosecond
	}
	copyOut(out, size, &extended)
	return 0
}

// unservedCaps are what an adapter may have, and no call here can use.
const unservedCaps = verbs.DeviceUDChecksum | verbs.DeviceRCChecksum | verbs.DeviceRawChecksum | verbs.DeviceRawMulticast |
	verbs.DeviceManagedFlowSteering | verbs.DeviceRawScatterFCS | verbs.DevicePCIWriteEndPadding |
	verbs.DeviceFlushGlobal | verbs.DeviceFlushPersistent

func deviceAttr(attr *verbs.DeviceAttr) C.struct_ibv_device_attr {
	limit := func(n int) C.int { return C.int(min(n, math.MaxInt32)) }
	out := C.struct_ibv_device_attr{
		node_guid:                 bigEndian64(uint64(attr.NodeGUID)),
		sys_image_guid:            bigEndian64(uint64(attr.SystemImageGUID)),
		max_mr_size:               C.uint64_t(attr.MaxMRSize),
		page_size_cap:             C.uint64_t(attr.PageSizes),
		vendor_id:                 C.uint32_t(attr.VendorID),
		vendor_part_id:            C.uint32_t(attr.PartID),
		hw_ver:                    C.uint32_t(attr.HardwareVersion),
		max_qp:                    limit(attr.MaxQP),
		max_qp_wr:                 limit(attr.MaxQPDepth),
		device_cap_flags:          C.uint(attr.Caps &^ unservedCaps),
		max_sge:                   limit(attr.MaxSGE),
		max_sge_rd:                limit(attr.MaxReadSGE),
		max_cq:                    limit(attr.MaxCQ),
		max_cqe:                   limit(attr.MaxCQDepth),
		max_mr:                    limit(attr.MaxMR),
		max_pd:                    limit(attr.MaxPD),
		max_qp_rd_atom:            limit(attr.MaxResponderResources),
		max_res_rd_atom:           limit(attr.TotalResponderResources),
		max_qp_init_rd_atom:       limit(attr.MaxInitiatorDepth),
		atomic_cap:                C.enum_ibv_atomic_cap(attr.Atomics),
		max_mw:                    limit(attr.MaxMW),
		max_mcast_grp:             limit(attr.MaxMulticastGroups),
		max_mcast_qp_attach:       limit(attr.MaxMulticastQPsPerGroup),
		max_total_mcast_qp_attach: limit(attr.TotalMulticastAttachments),
		max_ah:                    limit(attr.MaxAH),
		max_srq:                   limit(attr.MaxSRQ),
		max_srq_wr:                limit(attr.MaxSRQDepth),
		max_srq_sge:               limit(attr.MaxSRQSGE),
		max_pkeys:                 C.uint16_t(attr.MaxPKeys),
		local_ca_ack_delay:        C.uint8_t(attr.LocalACKDelay),
		phys_port_cnt:             C.uint8_t(attr.Ports),
	}
	setString(out.fw_ver[:], attr.Firmware)
	return out
}

func onDemandCaps(caps verbs.OnDemandCaps) (out C.struct_ibv_odp_caps) {
	if caps.Supported {
		out.general_caps = C.IBV_ODP_SUPPORT
	}
	out.per_transport_caps.rc_odp_caps = C.uint32_t(caps.RC)
	out.per_transport_caps.uc_odp_caps = C.uint32_t(caps.UC)
	out.per_transport_caps.ud_odp_caps = C.uint32_t(caps.UD)
	return out
}

func bigEndian64(n uint64) (out C.__be64) {
	binary.BigEndian.PutUint64(union[[8]byte](&out)[:], n)
	return out
}

//export verbena_query_port
func verbena_query_port(c *C.struct_ibv_context, port C.uint8_t, out *C.struct_ibv_port_attr, size C.size_t) C.long {
	ctx, err := findContext(c)
	if err != nil {
		return status(err)
	}
	attr, err := ctx.device.port(uint8(port))
	if err != nil {
		return status(err)
	}
	shown := C.struct_ibv_port_attr{
		state:           C.enum_ibv_port_state(attr.State),
		max_mtu:         C.enum_ibv_mtu(attr.MaxMTU),
		active_mtu:      C.enum_ibv_mtu(attr.ActiveMTU),
		gid_tbl_len:     C.int(attr.GIDTableLen),
		port_cap_flags:  C.uint32_t(attr.Caps),
		max_msg_sz:      C.uint32_t(attr.MaxMessage),
		bad_pkey_cntr:   C.uint32_t(attr.BadPKeys),
		qkey_viol_cntr:  C.uint32_t(attr.BadQKeys),
		pkey_tbl_len:    C.uint16_t(attr.PKeyTableLen),
		lid:             C.uint16_t(attr.LID),
		sm_lid:          C.uint16_t(attr.SMLID),
		lmc:             C.uint8_t(attr.LMC),
		max_vl_num:      C.uint8_t(attr.MaxVLs),
		sm_sl:           C.uint8_t(attr.SMServiceLevel),
		subnet_timeout:  C.uint8_t(attr.SubnetTimeout),
		init_type_reply: C.uint8_t(attr.InitTypeReply),
		active_width:    C.uint8_t(attr.Width),
		active_speed:    C.uint8_t(min(attr.Speed, verbs.SpeedNDR)), // the last that fits
		phys_state:      C.uint8_t(attr.PhysicalState),
		link_layer:      C.uint8_t(attr.LinkLayer),
		port_cap_flags2: C.uint16_t(attr.Caps2),
	}
	if attr.GRHRequired {
		shown.flags = C.IBV_QPF_GRH_REQUIRED
	}
	copyOut(out, size, &shown)
	return 0
}

var errNoGID = fmt.Errorf("that entry of the GID table is empty: %w", syscall.ENODATA)

func queryGID(c *C.struct_ibv_context, port, index int) (verbs.GIDEntry, error) {
	ctx, err := findContext(c)
	if err != nil {
		return verbs.GIDEntry{}, err
	}
	attr, err := ctx.device.port(uint8(min(port, math.MaxUint8)))
	if err != nil {
		return verbs.GIDEntry{}, err
	}
	if index < 0 || index >= attr.GIDTableLen {
		return verbs.GIDEntry{}, fmt.Errorf("%w: GID index %d, in a table of %d", verbs.ErrInvalid, index, attr.GIDTableLen)
	}
	gids, err := ctx.device.gids(uint8(port))
	if err != nil {
		return verbs.GIDEntry{}, err
	}
	i := slices.IndexFunc(gids, func(e verbs.GIDEntry) bool { return e.Index == index })
	if i < 0 {
		return verbs.GIDEntry{}, errNoGID
	}
	return gids[i], nil
}

//export verbena_query_gid
func verbena_query_gid(c *C.struct_ibv_context, port C.uint8_t, index C.int, out *C.union_ibv_gid) C.long {
	entry, err := queryGID(c, int(port), int(index))
	if err != nil && !errors.Is(err, errNoGID) {
		return status(err)
	}
	*out = C.union_ibv_gid(entry.GID)
	return 0
}

// verbena_query_gid_type gives 1 for RoCE v2, and 0 for the other types.
//
//export verbena_query_gid_type
func verbena_query_gid_type(c *C.struct_ibv_context, port C.uint8_t, index C.uint, out *C.int) C.long {
	entry, err := queryGID(c, int(port), int(index))
	if err != nil && !errors.Is(err, errNoGID) {
		return status(err)
	}
	*out = flag[C.int](entry.Type == verbs.GIDRoCEv2)
	return 0
}

//export verbena_query_gid_entry
func verbena_query_gid_entry(c *C.struct_ibv_context, port, index C.uint32_t, out *C.struct_ibv_gid_entry) C.long {
	entry, err := queryGID(c, int(port), int(index))
	if err == nil {
		*out = gidEntry(uint8(port), entry)
	}
	return status(err)
}

func gidEntry(port uint8, entry verbs.GIDEntry) C.struct_ibv_gid_entry {
	out := C.struct_ibv_gid_entry{gid_index: C.uint32_t(entry.Index), port_num: C.uint32_t(port), gid_type: C.uint32_t(entry.Type)}
	*union[verbs.GID](&out.gid) = entry.GID
	if netdev, err := net.InterfaceByName(entry.Netdev); err == nil {
		out.ndev_ifindex = C.uint32_t(netdev.Index)
	}
	return out
}

//export verbena_query_gid_table
func verbena_query_gid_table(c *C.struct_ibv_context, out *C.struct_ibv_gid_entry, most, size C.size_t) C.long {
	ctx, err := findContext(c)
	if err != nil {
		return status(err)
	}
	var count C.size_t
	for i := range ctx.device.attr.Ports {
		gids, err := ctx.device.gids(i + 1)
		if err != nil {
			return status(err)
		}
		for _, gid := range gids {
			if count == most {
				return status(fmt.Errorf("%w: the device has more than %d GIDs", verbs.ErrInvalid, most))
			}
			copyOut((*C.struct_ibv_gid_entry)(unsafe.Add(unsafe.Pointer(out), count*size)), size, new(gidEntry(i+1, gid)))
			count++
		}
	}
	return C.long(count)
}

//export verbena_query_pkey
func verbena_query_pkey(c *C.struct_ibv_context, port C.uint8_t, index C.int, out *C.__be16) C.long {
	ctx, err := findContext(c)
	if err != nil {
		return status(err)
	}
	pkey, err := ctx.hca.QueryPKey(uint8(port), int(index))
	if err == nil {
		binary.BigEndian.PutUint16(union[[2]byte](out)[:], pkey)
	}
	return status(err)
}

//export verbena_get_pkey_index
func verbena_get_pkey_index(c *C.struct_ibv_context, port C.uint8_t, wanted C.__be16) C.long {
	for index := range C.int(math.MaxUint16 + 1) {
		var pkey C.__be16
		if failure := verbena_query_pkey(c, port, index, &pkey); failure != 0 {
			return failure
		}
		if pkey == wanted {
			return C.long(index)
		}
	}
	return status(syscall.ENOENT)
}

// flag returns a C truth value.
func flag[T C.int | C.uint8_t](b bool) T {
	if b {
		return 1
	}
	return 0
}
