package main

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/verbena/verbena/verbs"
)

// A property is an attribute under the name that ibv_devinfo gives it, where it
// has one. Its value is a number, a string, a bool or a maskReport.
type property struct {
	name  string
	value any
}

// properties keep their order in JSON.
type properties []property

func (ps properties) MarshalJSON() ([]byte, error) {
	members := make([]string, len(ps))
	for i, p := range ps {
		value, err := json.Marshal(p.value)
		if err != nil {
			return nil, err
		}
		members[i] = fmt.Sprintf("%q:%s", p.name, value)
	}
	return []byte("{" + strings.Join(members, ",") + "}"), nil
}

type maskReport struct {
	Mask  string   `json:"mask"`
	Names []string `json:"names"`
}

func (m maskReport) String() string { return strings.Join(append([]string{m.Mask}, m.Names...), " ") }

func maskOf[T interface {
	~uint16 | ~uint32 | ~uint64
	fmt.Stringer
}](mask T) maskReport {
	m := maskReport{Mask: fmt.Sprintf("%#08x", uint64(mask)), Names: []string{}}
	if mask != 0 {
		m.Names = strings.Split(mask.String(), "|")
	}
	return m
}

func deviceProperties(d verbs.DeviceAttr) properties {
	return properties{
		{"fw_ver", d.Firmware},
		{"node_guid", d.NodeGUID.String()},
		{"sys_image_guid", d.SystemImageGUID.String()},
		{"vendor_id", fmt.Sprintf("%#04x", d.VendorID)},
		{"vendor_part_id", d.PartID},
		{"hw_ver", fmt.Sprintf("%#x", d.HardwareVersion)},
		{"phys_port_cnt", d.Ports},
		{"device_cap_flags", maskOf(d.Caps)},
		{"features", maskOf(d.Features)},
		{"opcodes", maskOf(d.Opcodes)},
		{"atomic_cap", d.Atomics.String()},
		{"pci_address", d.PCIAddress},
		{"numa_node", d.NUMANode},
		{"odp_support", d.OnDemand.Supported},
		{"odp_support_implicit", d.OnDemand.Implicit},
		{"rc_odp_caps", maskOf(d.OnDemand.RC)},
		{"uc_odp_caps", maskOf(d.OnDemand.UC)},
		{"ud_odp_caps", maskOf(d.OnDemand.UD)},
		{"xrc_odp_caps", maskOf(d.OnDemand.XRC)},
		{"max_mr_size", fmt.Sprintf("%#x", d.MaxMRSize)},
		{"page_size_cap", fmt.Sprintf("%#x", d.PageSizes)},
		{"max_qp", d.MaxQP},
		{"max_qp_wr", d.MaxQPDepth},
		{"max_sge", d.MaxSGE},
		{"max_sge_rd", d.MaxReadSGE},
		{"max_inline_data", d.MaxInline},
		{"max_cq", d.MaxCQ},
		{"max_cqe", d.MaxCQDepth},
		{"max_mr", d.MaxMR},
		{"max_pd", d.MaxPD},
		{"max_qp_rd_atom", d.MaxResponderResources},
		{"max_res_rd_atom", d.TotalResponderResources},
		{"max_qp_init_rd_atom", d.MaxInitiatorDepth},
		{"max_mw", d.MaxMW},
		{"max_mcast_grp", d.MaxMulticastGroups},
		{"max_mcast_qp_attach", d.MaxMulticastQPsPerGroup},
		{"max_total_mcast_qp_attach", d.TotalMulticastAttachments},
		{"max_ah", d.MaxAH},
		{"max_srq", d.MaxSRQ},
		{"max_srq_wr", d.MaxSRQDepth},
		{"max_srq_sge", d.MaxSRQSGE},
		{"max_pkeys", d.MaxPKeys},
		{"local_ca_ack_delay", d.LocalACKDelay},
		{"num_comp_vectors", d.CompletionVectors},
	}
}

func portProperties(p verbs.PortAttr) properties {
	ps := properties{
		{"phys_state", p.PhysicalState.String()},
		{"max_mtu", p.MaxMTU.Bytes()},
		{"active_width", p.Width.String()},
		{"active_speed", p.Speed.String()},
		{"sm_lid", p.SMLID},
		{"port_lid", p.LID},
		{"port_lmc", p.LMC},
		{"max_msg_sz", p.MaxMessage},
		{"port_cap_flags", maskOf(p.Caps)},
		{"port_cap_flags2", maskOf(p.Caps2)},
		{"max_vl_num", p.MaxVLs},
		{"bad_pkey_cntr", p.BadPKeys},
		{"qkey_viol_cntr", p.BadQKeys},
		{"sm_sl", p.SMServiceLevel},
		{"pkey_tbl_len", p.PKeyTableLen},
		{"gid_tbl_len", p.GIDTableLen},
		{"subnet_timeout", p.SubnetTimeout},
		{"init_type_reply", p.InitTypeReply},
		{"grh_required", p.GRHRequired},
	}
	if p.UDPPort != 0 {
		ps = append(ps, property{"udp_port", p.UDPPort})
	}
	return ps
}
