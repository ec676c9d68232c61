package wire

// Opcode is the first byte of a packet: a Service and an Operation.
type Opcode uint8

// Service is the transport service of an opcode.
type Service uint8

// The services that RoCE has.
const (
	RC  Service = 0x00
	UC  Service = 0x20
	UD  Service = 0x60
	XRC Service = 0xa0
)

// Operation is an opcode without its service.
type Operation uint8

// The operations.
const (
	SendFirst Operation = iota
	SendMiddle
	SendLast
	SendLastImm
	SendOnly
	SendOnlyImm
	WriteFirst
	WriteMiddle
	WriteLast
	WriteLastImm
	WriteOnly
	WriteOnlyImm
	ReadRequest
	ReadResponseFirst
	ReadResponseMiddle
	ReadResponseLast
	ReadResponseOnly
	Acknowledge
	AtomicAcknowledge
	CompareSwap
	FetchAdd
	_
	SendLastInv
	SendOnlyInv

	// AtomicWrite is answered by a ReadResponseOnly of no bytes (IBTA annex A19).
	AtomicWrite Operation = 0x1d
)

// CNP is the opcode of a congestion notification packet, which belongs to no service.
// It has BECN set, and 16 reserved bytes after its BTH (IBTA annex A17.9.3).
const CNP Opcode = 0x81

const cnpReserved = 16

// Opcode returns the opcode of an operation in this service.
func (s Service) Opcode(op Operation) Opcode { return Opcode(s) | Opcode(op) }

// Service returns the top three bits.
func (o Opcode) Service() Service { return Service(o & 0xe0) }

// Operation returns the low five bits.
func (o Opcode) Operation() Operation { return Operation(o & 0x1f) }

// Traits says what an opcode means, and which headers follow its BTH.
type Traits uint16

// The traits.
const (
	First Traits = 1 << iota // starts a message
	Last                     // ends a message
	Send
	Write
	Read
	Atomic
	Response
	HasPayload
	HasDETH
	HasXRCETH
	HasRETH
	HasAETH
	HasImm
	HasIETH
	HasWord      // the 8 bytes of an atomic write, which this package counts as a header
	Notification // a CNP
)

// Traits returns 0 for an opcode that this package does not know.
func (o Opcode) Traits() Traits { return opcodes[o].traits }

// HeaderLen returns the length of the BTH and of the headers that follow it.
func (o Opcode) HeaderLen() int { return int(opcodes[o].headerLen) }

type opcodeInfo struct {
	traits    Traits
	headerLen uint8
}

var opcodes = describeOpcodes()

func describeOpcodes() (table [256]opcodeInfo) {
	const only, send, write, data = First | Last, Send | HasPayload, Write | HasPayload, Response | Read | HasPayload
	for op, traits := range map[Operation]Traits{
		SendFirst: send | First, SendMiddle: send, SendLast: send | Last, SendOnly: send | only,
		SendLastImm: send | Last | HasImm, SendOnlyImm: send | only | HasImm,
		SendLastInv: send | Last | HasIETH, SendOnlyInv: send | only | HasIETH,
		WriteFirst: write | First | HasRETH, WriteMiddle: write, WriteLast: write | Last, WriteOnly: write | only | HasRETH,
		WriteLastImm: write | Last | HasImm, WriteOnlyImm: write | only | HasRETH | HasImm,
		ReadRequest: Read | only | HasRETH, CompareSwap: Atomic | only, FetchAdd: Atomic | only,
		AtomicWrite:       only | HasRETH | HasWord,
		ReadResponseFirst: data | First | HasAETH, ReadResponseMiddle: data,
		ReadResponseLast: data | Last | HasAETH, ReadResponseOnly: data | only | HasAETH,
		Acknowledge: Response | only | HasAETH, AtomicAcknowledge: Response | Atomic | only | HasAETH,
	} {
		table[RC.Opcode(op)] = describe(traits)
		if traits&Response == 0 {
			table[XRC.Opcode(op)] = describe(traits | HasXRCETH)
		} else {
			table[XRC.Opcode(op)] = describe(traits)
		}
		if op <= WriteOnlyImm {
			table[UC.Opcode(op)] = describe(traits)
		}
		if op == SendOnly || op == SendOnlyImm {
			table[UD.Opcode(op)] = describe(traits | HasDETH)
		}
	}
	table[CNP] = opcodeInfo{Notification, BTHLen + cnpReserved}
	return table
}

func describe(traits Traits) opcodeInfo {
	n := uint8(BTHLen)
	for trait, length := range map[Traits]uint8{HasDETH: 8, HasXRCETH: 4, HasRETH: 16, HasAETH: 4, HasImm: 4, HasIETH: 4, HasWord: 8} {
		if traits&trait != 0 {
			n += length
		}
	}
	switch traits & (Atomic | Response) {
	case Atomic:
		n += 28
	case Atomic | Response:
		n += 8
	}
	return opcodeInfo{traits, n}
}
