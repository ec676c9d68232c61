package rxe

import (
	"encoding/binary"

	"github.com/verbena/verbena/internal/madmux"
	mad "github.com/verbena/verbena/mad/driver"
	verbs "github.com/verbena/verbena/verbs/driver"
)

// Performance management.
const (
	perfClassPortInfo        = 0x0001
	perfPortCounters         = 0x0012
	perfPortCountersExtended = 0x001d

	perfDataOffset = 64
	perfAllPorts   = 0xff
	// perfCapabilities: all ports can be selected, the extended counters are there
	// without those of unicast and multicast, and so is QP1Dropped.
	perfCapabilities = 1<<8 | 1<<10 | 1<<15
	// perfCapabilities2: the extended counters include those of errors.
	perfCapabilities2 = 1 << 1
	perfRespTime      = 18 // about a second
)

// perfField is where a counter is in an attribute, and the bit that selects it:
// from 16 on, in CounterSelect2.
type perfField struct{ offset, size, selectBit int }

// perfCounter is a standard counter that the device has something to say about.
// All others stay zero.
type perfCounter struct {
	sources         []string // the device's counters that add up to it
	unit            uint64
	basic, extended perfField
}

var perfCounters = [...]perfCounter{
	{[]string{"tx_bytes"}, 4, perfField{24, 4, 12}, perfField{8, 8, 0}},                                                // PortXmitData
	{[]string{"rx_bytes"}, 4, perfField{28, 4, 13}, perfField{16, 8, 1}},                                               // PortRcvData
	{[]string{"tx_packets"}, 1, perfField{32, 4, 14}, perfField{24, 8, 2}},                                             // PortXmitPkts
	{[]string{"rx_packets"}, 1, perfField{36, 4, 15}, perfField{32, 8, 3}},                                             // PortRcvPkts
	{[]string{"drop_bad_icrc", "drop_malformed", "drop_socket_overflow"}, 1, perfField{8, 2, 3}, perfField{96, 8, 19}}, // PortRcvErrors
	{[]string{"tx_errors"}, 1, perfField{14, 2, 6}, perfField{120, 8, 22}},                                             // PortXmitDiscards
	{[]string{"drop_bad_pkey"}, 1, perfField{17, 1, 8}, perfField{136, 8, 24}},                                         // PortRcvConstraintErrors
	{[]string{"drop_management"}, 1, perfField{20, 2, 17}, perfField{176, 8, 29}},                                      // QP1Dropped
}

// performanceAgent answers performance queries from the device's own counters.
// A reset moves only the agent's zero, so nobody on the network can change what
// verbs reports. One goroutine calls it.
type performanceAgent struct {
	read                    func() (verbs.Counters, error)
	basicZero, extendedZero [len(perfCounters)]uint64
}

// answer serves a Get or a Set.
func (a *performanceAgent) answer(request *mad.Packet) (mad.Packet, error) {
	be, asked := binary.BigEndian, request.Data[perfDataOffset:]
	attr, set := be.Uint16(request.Data[16:]), request.Method() == madSet
	answer := madmux.Answer(request, 0)
	data := answer.Data[perfDataOffset:]

	switch {
	case attr == perfClassPortInfo && !set:
		clear(data)
		data[0], data[1] = 1, 1
		be.PutUint16(data[2:], perfCapabilities)
		be.PutUint32(data[4:], perfCapabilities2<<5|perfRespTime)
		return answer, nil
	case attr != perfPortCounters && attr != perfPortCountersExtended:
		return madmux.Answer(request, madmux.StatusUnsupported), nil
	case asked[1] != 1 && asked[1] != perfAllPorts:
		return madmux.Answer(request, madmux.StatusInvalid), nil
	}

	counters, err := a.read()
	if err != nil {
		return answer, err
	}
	clear(data[4:])
	zero, selected := &a.basicZero, uint32(be.Uint16(asked[2:]))|uint32(asked[18])<<16
	if attr == perfPortCountersExtended {
		zero, selected = &a.extendedZero, selected&0xffff|be.Uint32(asked[4:])<<16
	}
	for i, c := range perfCounters {
		field := c.basic
		if attr == perfPortCountersExtended {
			field = c.extended
		}
		var total uint64
		for _, name := range c.sources {
			total += counters[name]
		}
		// A total falls when a multicast socket, which has counts of its own, closes.
		if set && selected&(1<<field.selectBit) != 0 || total < zero[i] {
			zero[i] = total
		}
		// A counter stops at its largest value.
		value := min((total-zero[i])/c.unit, ^uint64(0)>>(64-8*field.size))
		copy(data[field.offset:], be.AppendUint64(nil, value)[8-field.size:])
	}
	return answer, nil
}
