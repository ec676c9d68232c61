package fabric

import "github.com/verbena/verbena/mad"

type (
	basic    = mad.PortCounters
	extended = mad.PortCountersExtended
)

// counterKind says where one counter is in the two attributes. A select mask has
// CounterSelect in its lower 16 bits, and CounterSelect2 above.
type counterKind struct {
	name, help string
	isError    bool
	words      bool   // it counts units of 4 bytes
	needs      uint16 // a capability

	bits        int
	basicSelect uint32
	basic       func(*basic) uint64 // nil if only the extended attribute has it

	extendedSelect uint32
	extended       func(*extended) uint64
}

// isExtended reports whether a port keeps the counter in 64 bits.
func (k *counterKind) isExtended(p *PortCounters) bool {
	return p.Extended && (k.extendedSelect < 1<<16 || p.class.CapabilityMask2&mad.PerfCap2ExtendedErrors != 0)
}

// fill takes each counter from the widest place that the port has for it.
func (p *PortCounters) fill(narrow *basic, wide *extended) {
	p.Counters, p.Extended = make(map[string]uint64, len(counterKinds)), wide != nil
	for _, k := range counterKinds {
		switch {
		case p.class.CapabilityMask&k.needs != k.needs:
		case k.isExtended(p):
			p.Counters[k.name] = k.extended(wide)
		case k.basic != nil:
			p.Counters[k.name] = k.basic(narrow)
			if k.basic(narrow) == 1<<k.bits-1 {
				p.Saturated = append(p.Saturated, k.name)
			}
		}
	}
}

// selectShown returns the attributes whose Set clears the counters that p shows.
func (p *PortCounters) selectShown() (*basic, *extended) {
	var narrow, wide uint32
	for _, k := range counterKinds {
		if _, shown := p.Counters[k.name]; shown {
			narrow |= k.basicSelect
			if k.isExtended(p) {
				wide |= k.extendedSelect
			}
		}
	}
	return &basic{PortSelect: p.Port, CounterSelect: uint16(narrow), CounterSelect2: uint8(narrow >> 16)},
		&extended{PortSelect: p.Port, CounterSelect: uint16(wide), CounterSelect2: wide >> 16}
}

// counterKinds is in the order of printing.
var counterKinds = []*counterKind{
	{
		name: "xmit_data", help: "Data sent.",
		bits: 32, basicSelect: 1 << 12, basic: func(c *basic) uint64 { return uint64(c.XmitData) },
		extendedSelect: 1 << 0, extended: func(c *extended) uint64 { return c.XmitData },
		words: true,
	},
	{
		name: "rcv_data", help: "Data received.",
		bits: 32, basicSelect: 1 << 13, basic: func(c *basic) uint64 { return uint64(c.RcvData) },
		extendedSelect: 1 << 1, extended: func(c *extended) uint64 { return c.RcvData },
		words: true,
	},
	{
		name: "xmit_packets", help: "Packets sent.",
		bits: 32, basicSelect: 1 << 14, basic: func(c *basic) uint64 { return uint64(c.XmitPackets) },
		extendedSelect: 1 << 2, extended: func(c *extended) uint64 { return c.XmitPackets },
	},
	{
		name: "rcv_packets", help: "Packets received.",
		bits: 32, basicSelect: 1 << 15, basic: func(c *basic) uint64 { return uint64(c.RcvPackets) },
		extendedSelect: 1 << 3, extended: func(c *extended) uint64 { return c.RcvPackets },
	},
	{
		name: "unicast_xmit_packets", help: "Unicast packets sent.",
		extendedSelect: 1 << 4, extended: func(c *extended) uint64 { return c.UnicastXmitPackets },
		needs: mad.PerfCapExtended,
	},
	{
		name: "unicast_rcv_packets", help: "Unicast packets received.",
		extendedSelect: 1 << 5, extended: func(c *extended) uint64 { return c.UnicastRcvPackets },
		needs: mad.PerfCapExtended,
	},
	{
		name: "multicast_xmit_packets", help: "Multicast packets sent.",
		extendedSelect: 1 << 6, extended: func(c *extended) uint64 { return c.MulticastXmitPackets },
		needs: mad.PerfCapExtended,
	},
	{
		name: "multicast_rcv_packets", help: "Multicast packets received.",
		extendedSelect: 1 << 7, extended: func(c *extended) uint64 { return c.MulticastRcvPackets },
		needs: mad.PerfCapExtended,
	},
	{
		name: "xmit_wait", help: "Ticks in which the port had data and could not send it.",
		bits: 32, basicSelect: 1 << 16, basic: func(c *basic) uint64 { return uint64(c.XmitWait) },
		extendedSelect: 1 << 28, extended: func(c *extended) uint64 { return c.XmitWait },
		needs: mad.PerfCapXmitWait,
	},
	{
		name: "symbol_errors", help: "Minor link errors on one or more lanes.", isError: true,
		bits: 16, basicSelect: 1 << 0, basic: func(c *basic) uint64 { return uint64(c.SymbolErrors) },
		extendedSelect: 1 << 16, extended: func(c *extended) uint64 { return c.SymbolErrors },
	},
	{
		name: "link_error_recoveries", help: "Times that link training recovered from errors.", isError: true,
		bits: 8, basicSelect: 1 << 1, basic: func(c *basic) uint64 { return uint64(c.LinkErrorRecoveries) },
		extendedSelect: 1 << 17, extended: func(c *extended) uint64 { return c.LinkErrorRecoveries },
	},
	{
		name: "link_downed", help: "Times that recovery failed and the link went down.", isError: true,
		bits: 8, basicSelect: 1 << 2, basic: func(c *basic) uint64 { return uint64(c.LinkDowned) },
		extendedSelect: 1 << 18, extended: func(c *extended) uint64 { return c.LinkDowned },
	},
	{
		name: "rcv_errors", help: "Packets received with an error.", isError: true,
		bits: 16, basicSelect: 1 << 3, basic: func(c *basic) uint64 { return uint64(c.RcvErrors) },
		extendedSelect: 1 << 19, extended: func(c *extended) uint64 { return c.RcvErrors },
	},
	{
		name: "rcv_remote_physical_errors", help: "Packets received that an earlier hop had marked as bad.", isError: true,
		bits: 16, basicSelect: 1 << 4, basic: func(c *basic) uint64 { return uint64(c.RcvRemotePhysicalErrors) },
		extendedSelect: 1 << 20, extended: func(c *extended) uint64 { return c.RcvRemotePhysicalErrors },
	},
	{
		name: "rcv_switch_relay_errors", help: "Packets received that the switch could not forward.", isError: true,
		bits: 16, basicSelect: 1 << 5, basic: func(c *basic) uint64 { return uint64(c.RcvSwitchRelayErrors) },
		extendedSelect: 1 << 21, extended: func(c *extended) uint64 { return c.RcvSwitchRelayErrors },
	},
	{
		name: "xmit_discards", help: "Packets not sent because the port was down or congested.", isError: true,
		bits: 16, basicSelect: 1 << 6, basic: func(c *basic) uint64 { return uint64(c.XmitDiscards) },
		extendedSelect: 1 << 22, extended: func(c *extended) uint64 { return c.XmitDiscards },
	},
	{
		name: "xmit_constraint_errors", help: "Packets not sent because of a partition or raw filter.", isError: true,
		bits: 8, basicSelect: 1 << 7, basic: func(c *basic) uint64 { return uint64(c.XmitConstraintErrors) },
		extendedSelect: 1 << 23, extended: func(c *extended) uint64 { return c.XmitConstraintErrors },
	},
	{
		name: "rcv_constraint_errors", help: "Packets dropped on receipt by a partition or raw filter.", isError: true,
		bits: 8, basicSelect: 1 << 8, basic: func(c *basic) uint64 { return uint64(c.RcvConstraintErrors) },
		extendedSelect: 1 << 24, extended: func(c *extended) uint64 { return c.RcvConstraintErrors },
	},
	{
		name: "local_link_integrity_errors", help: "Times that physical errors passed their threshold.", isError: true,
		bits: 4, basicSelect: 1 << 9, basic: func(c *basic) uint64 { return uint64(c.LocalLinkIntegrityErrors) },
		extendedSelect: 1 << 25, extended: func(c *extended) uint64 { return c.LocalLinkIntegrityErrors },
	},
	{
		name: "excessive_buffer_overruns", help: "Times that buffer overruns passed their threshold.", isError: true,
		bits: 4, basicSelect: 1 << 10, basic: func(c *basic) uint64 { return uint64(c.ExcessiveBufferOverruns) },
		extendedSelect: 1 << 26, extended: func(c *extended) uint64 { return c.ExcessiveBufferOverruns },
	},
	{
		name: "vl15_dropped", help: "Subnet management packets dropped for lack of buffers.", isError: true,
		bits: 16, basicSelect: 1 << 11, basic: func(c *basic) uint64 { return uint64(c.VL15Dropped) },
		extendedSelect: 1 << 27, extended: func(c *extended) uint64 { return c.VL15Dropped },
	},
	{
		name: "qp1_dropped", help: "General management packets dropped for lack of buffers.", isError: true,
		bits: 16, basicSelect: 1 << 17, basic: func(c *basic) uint64 { return uint64(c.QP1Dropped) },
		extendedSelect: 1 << 29, extended: func(c *extended) uint64 { return c.QP1Dropped },
		needs: mad.PerfCapQP1Dropped,
	},
}
