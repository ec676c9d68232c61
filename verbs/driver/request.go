package driver

import "github.com/verbena/verbena/internal/names"

// SGE is one piece of a request's local memory.
type SGE struct {
	_      struct{}
	Addr   uint64
	Length uint32
	LKey   uint32
}

// SendWR is a request for a send queue. Fields that its opcode does not use
// hold anything. The driver copies what it needs before the post returns.
//
// The driver may assume that the opcode is among the device's and is allowed on
// the QP's transport; that SGL and Inline fit the QP's QPCap and total at most
// 2^31 bytes; that FlagInline is set only on sends and writes; that an atomic
// which returns the old value has one SGE of 8 bytes, and OpAtomicWrite none;
// that a UD send has an AH, and a bind has a Bind. FeatureChecksRequests gives up
// two of these.
type SendWR struct {
	_     struct{}
	ID    uint64
	Op    Opcode
	Flags SendFlags
	// Imm is the immediate data, or the key that OpSendInv and OpLocalInv
	// invalidate.
	Imm uint32

	SGL    []SGE  // empty with FlagInline
	Inline []byte // the payload, with FlagInline

	RemoteAddr uint64
	RKey       uint32
	// RemoteSRQ is the number of the remote SRQ, on transports that name one.
	RemoteSRQ uint32
	// Compare is what OpCompareSwap expects. Operand is what it and OpAtomicWrite
	// store, or what OpFetchAdd adds.
	Compare, Operand uint64

	// The destination of a UD send. A QKey whose top bit is set stands for the
	// QP's own.
	AH              Handle
	RemoteQPN, QKey uint32

	Bind *Bind
}

// Bind says what OpBindMW binds.
type Bind struct {
	_  struct{}
	MW Handle
	// MR is nil only when a type 1 window is unbound, with Length 0.
	MR     Handle
	Addr   uint64
	Length uint64
	Access Access
	// RKey is the window's key from now on: the last one with its low byte
	// increased by one. Since 1.1, a type 2 window may be given any low byte.
	RKey uint32
}

// RecvWR is a request for a receive queue. The driver may assume that SGL fits
// the queue, and copies it before the post returns.
type RecvWR struct {
	_   struct{}
	ID  uint64
	SGL []SGE
}

// SendFlags modify a SendWR.
type SendFlags uint16

// The flags.
const (
	FlagFence     SendFlags = 1 << 0 // start only after earlier reads and atomics have ended
	FlagSignaled  SendFlags = 1 << 1 // complete even on success
	FlagSolicited SendFlags = 1 << 2 // wake a receiver that waits for solicited completions
	FlagInline    SendFlags = 1 << 3 // the payload is in Inline
)

var sendFlagNames = map[SendFlags]string{FlagFence: "Fence", FlagSignaled: "Signaled", FlagSolicited: "Solicited", FlagInline: "Inline"}

func (f SendFlags) String() string { return names.Mask(f, sendFlagNames) }
