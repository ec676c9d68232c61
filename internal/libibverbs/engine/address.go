//go:build linux && ibverbs

package main

// #include "verbs.h"
import "C"

import (
	"unsafe"

	"github.com/verbena/verbena/internal/libibverbs/rdmacm"
	"github.com/verbena/verbena/verbs"
)

// addressHandle is an ibv_ah.
type addressHandle struct {
	object
	*verbs.AH
}

// path masks the fields that Linux does: UCX, for one, has a flow label of all ones.
func (d *device) path(in *C.struct_ibv_ah_attr) verbs.AHAttr {
	path := verbs.AHAttr{
		Port: uint8(in.port_num), LID: uint16(in.dlid), ServiceLevel: uint8(in.sl) & 0xf,
		PathBits: uint8(in.src_path_bits), StaticRate: uint8(in.static_rate), UDPPort: d.udpPort,
	}
	if in.is_global != 0 {
		path.GID = *union[verbs.GID](&in.grh.dgid)
		path.GIDIndex = d.gidIndex(int(in.grh.sgid_index))
		path.HopLimit = uint8(in.grh.hop_limit)
		path.TrafficClass = uint8(in.grh.traffic_class)
		path.FlowLabel = uint32(in.grh.flow_label) & (1<<20 - 1)
	}
	switch {
	case path.GID.Addr().IsMulticast():
		path.UDPPort = 0 // groups are on 4791, wherever their members are
	case d.userspace && path.PathBits == rdmacm.PortInLID:
		path.UDPPort = path.LID
		path.LID, path.PathBits = 0, 0
	}
	return path
}

func shownPath(path *verbs.AHAttr) C.struct_ibv_ah_attr {
	out := C.struct_ibv_ah_attr{
		port_num: C.uint8_t(path.Port), dlid: C.uint16_t(path.LID), sl: C.uint8_t(path.ServiceLevel),
		src_path_bits: C.uint8_t(path.PathBits), static_rate: C.uint8_t(path.StaticRate),
		is_global: flag[C.uint8_t](!path.GID.IsZero()),
		grh: C.struct_ibv_global_route{
			flow_label: C.uint32_t(path.FlowLabel), sgid_index: C.uint8_t(path.GIDIndex),
			hop_limit: C.uint8_t(path.HopLimit), traffic_class: C.uint8_t(path.TrafficClass),
		},
	}
	*union[verbs.GID](&out.grh.dgid) = path.GID
	return out
}

//export verbena_create_ah
func verbena_create_ah(c *C.struct_ibv_pd, attr *C.struct_ibv_ah_attr) C.long {
	p, err := findPD(c)
	if err != nil {
		return status(err)
	}
	inner, err := p.CreateAH(p.context.device.path(attr))
	if err != nil {
		return status(err)
	}
	ah := &addressHandle{object: object{pd: p}, AH: inner}
	out := allocate[C.struct_ibv_ah]()
	adopt(p.context, &ah.object, out, nil)
	*out = C.struct_ibv_ah{context: p.context.c, pd: c, handle: ah.handle}
	return pointer(out, nil)
}

func findAH(c *C.struct_ibv_ah) (*addressHandle, error) {
	return check[addressHandle](c, func(c *C.struct_ibv_ah) C.uint32_t { return c.handle })
}

//export verbena_destroy_ah
func verbena_destroy_ah(c *C.struct_ibv_ah) C.long {
	return destroy(c, findAH, func(ah *addressHandle) error { return ah.Close() })
}

//export verbena_init_ah_from_wc
func verbena_init_ah_from_wc(c *C.struct_ibv_context, port C.uint8_t, in *C.struct_ibv_wc, grh *C.struct_ibv_grh, out *C.struct_ibv_ah_attr) C.long {
	ctx, err := findContext(c)
	if err != nil {
		return status(err)
	}
	wc := verbs.WC{
		Flags:  verbs.WCFlags(in.wc_flags) & verbs.WCWithGRH,
		SrcLID: uint16(in.slid), ServiceLevel: uint8(in.sl), PathBits: uint8(in.dlid_path_bits),
	}
	var header []byte
	if grh != nil {
		header = unsafe.Slice(union[byte](grh), verbs.GRHLen)
	}
	path, err := ctx.hca.PathFrom(uint8(port), wc, header)
	if err == nil {
		*out = shownPath(&path)
	}
	return status(err)
}
