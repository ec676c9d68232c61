package wire

// Syndrome is the first byte of an AETH.
type Syndrome uint8

// The kinds of syndrome, and the whole syndromes that are sent.
const (
	KindACK Syndrome = 0x00
	KindRNR Syndrome = 0x20
	KindNAK Syndrome = 0x60

	ACK                = KindACK | 0x1f // with no credit count
	NAKSequence        = KindNAK
	NAKInvalidRequest  = KindNAK | 1
	NAKRemoteAccess    = KindNAK | 2
	NAKRemoteOperation = KindNAK | 3
)

// Kind returns KindACK, KindRNR, KindNAK or a reserved value.
func (s Syndrome) Kind() Syndrome { return s & 0x60 }

// Value returns the credit count, the RNR timer or the NAK code.
func (s Syndrome) Value() uint8 { return uint8(s & 0x1f) }
