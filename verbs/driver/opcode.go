package driver

import (
	"fmt"
	"strings"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/names"
)

// Opcode is the operation of a [SendWR], such as OpSend. The order of the values
// means nothing: use [Opcode.Traits] to class them.
type Opcode uint8

// The operations.
const (
	OpWrite       Opcode = 0
	OpWriteImm    Opcode = 1
	OpSend        Opcode = 2
	OpSendImm     Opcode = 3
	OpRead        Opcode = 4
	OpCompareSwap Opcode = 5
	OpFetchAdd    Opcode = 6
	OpLocalInv    Opcode = 7
	OpBindMW      Opcode = 8
	OpSendInv     Opcode = 9
	// OpAtomicWrite stores Operand in 8 aligned bytes of the peer, all at once and
	// after the writes before it. It needs the right RemoteWrite. Since 1.1.
	OpAtomicWrite Opcode = 15
)

// OpTraits says what the requests of an opcode do.
type OpTraits uint16

// The traits.
const (
	TraitPayload    OpTraits = 1 << iota // carries the bytes of SGL or Inline to the peer
	TraitReceive                         // uses up a receive request of the peer
	TraitRemote                          // names the peer's memory, by RemoteAddr and RKey
	TraitResponse                        // ends with a response of its own, so it counts against InitiatorDepth
	TraitFetch                           // puts that response in SGL
	TraitAtomic                          // acts on 8 aligned bytes, with Operand
	TraitImm                             // Imm is immediate data
	TraitInvalidate                      // Imm is a key to invalidate
	TraitLocal                           // sends nothing
)

var traitNames = map[OpTraits]string{
	TraitPayload: "Payload", TraitReceive: "Receive", TraitRemote: "Remote", TraitResponse: "Response", TraitFetch: "Fetch",
	TraitAtomic: "Atomic", TraitImm: "Imm", TraitInvalidate: "Invalidate", TraitLocal: "Local",
}

func (t OpTraits) String() string { return names.Mask(t, traitNames) }

// Has reports whether t has all of the traits in want.
func (t OpTraits) Has(want OpTraits) bool { return t&want == want }

// opcodeInfo is all that the interface says of an opcode.
type opcodeInfo struct {
	name       string
	since      iface.Version
	least      QPType // the least of UD, UC and RC that has it
	completion WCOpcode
	traits     OpTraits
}

const (
	sendTraits  = TraitPayload | TraitReceive
	writeTraits = TraitPayload | TraitRemote
	readTraits  = TraitRemote | TraitResponse | TraitFetch
)

// opcodeTable has a row for each bit of an OpcodeSet.
var opcodeTable = [64]opcodeInfo{
	OpWrite:       {"Write", version10, UC, WCWrite, writeTraits},
	OpWriteImm:    {"WriteImm", version10, UC, WCWrite, writeTraits | TraitReceive | TraitImm},
	OpSend:        {"Send", version10, UD, WCSend, sendTraits},
	OpSendImm:     {"SendImm", version10, UD, WCSend, sendTraits | TraitImm},
	OpRead:        {"Read", version10, RC, WCRead, readTraits},
	OpCompareSwap: {"CompareSwap", version10, RC, WCCompareSwap, readTraits | TraitAtomic},
	OpFetchAdd:    {"FetchAdd", version10, RC, WCFetchAdd, readTraits | TraitAtomic},
	OpLocalInv:    {"LocalInv", version10, UC, WCLocalInv, TraitLocal | TraitInvalidate},
	OpBindMW:      {"BindMW", version10, UC, WCBindMW, TraitLocal},
	OpSendInv:     {"SendInv", version10, RC, WCSend, sendTraits | TraitInvalidate},
	OpAtomicWrite: {"AtomicWrite", version11, RC, WCAtomicWrite, TraitRemote | TraitResponse | TraitAtomic},
}

// Traits returns what requests with this opcode do, or 0 if it is not one that
// this build knows.
func (o Opcode) Traits() OpTraits {
	if int(o) >= len(opcodeTable) {
		return 0
	}
	return opcodeTable[o].traits
}

// Completion returns the operation that a request with this opcode completes as.
func (o Opcode) Completion() WCOpcode {
	if int(o) >= len(opcodeTable) {
		return WCSend
	}
	return opcodeTable[o].completion
}

func (o Opcode) String() string {
	if o.Traits() == 0 {
		return fmt.Sprintf("Opcode(%d)", uint8(o))
	}
	return opcodeTable[o].name
}

// opcodesWhere returns the known opcodes that keep accepts.
func opcodesWhere(keep func(opcodeInfo) bool) OpcodeSet {
	var set OpcodeSet
	for op, info := range opcodeTable {
		if info.traits != 0 && keep(info) {
			set |= 1 << op
		}
	}
	return set
}

// The opcodes of each transport.
var (
	udOpcodes = opcodesWhere(func(op opcodeInfo) bool { return op.least == UD })
	ucOpcodes = opcodesWhere(func(op opcodeInfo) bool { return op.least != RC })
	rcOpcodes = opcodesWhere(func(opcodeInfo) bool { return true })
)

// OpcodeSet has the bit 1<<op for each of its opcodes.
type OpcodeSet uint64

// Opcodes returns the set of ops.
func Opcodes(ops ...Opcode) OpcodeSet {
	var s OpcodeSet
	for _, op := range ops {
		s |= 1 << op
	}
	return s
}

// Has reports whether op is in the set.
func (s OpcodeSet) Has(op Opcode) bool { return s>>op&1 != 0 }

func (s OpcodeSet) String() string {
	if s == 0 {
		return "0"
	}
	var list []string
	for op := range Opcode(64) {
		if s.Has(op) {
			list = append(list, op.String())
		}
	}
	return strings.Join(list, "|")
}
