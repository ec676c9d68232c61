package wire

// Inquiry asks a userspace device about a QP that does not answer. RoCE drops a packet
// for an unknown QP in silence, and a port that is shared, or has been opened anew, gives
// no ICMP error either.
//
// It is a datagram of the connection manager's class with an attribute of our own, which
// other devices ignore. The only answer is that the QP is not there.
type Inquiry struct {
	Asker, Subject uint32 // QP numbers
	PSN            PSN    // the asker's oldest, which a forger cannot echo
	Disowned       bool   // this is the answer
}

const (
	// ManagementQPN is the QP of management datagrams, which have MADLen bytes.
	ManagementQPN = 1
	MADLen        = 256

	// inquiryHeader is base version 1, class 7, class version 2 and the method Send.
	inquiryHeader   = 0x01070203
	inquiryQuestion = 0xff56
	inquiryAnswer   = 0xff57
)

// Encode returns the inquiry as a management datagram.
func (i Inquiry) Encode() []byte {
	mad := make([]byte, MADLen)
	be.PutUint32(mad, inquiryHeader)
	be.PutUint16(mad[16:], inquiryQuestion)
	if i.Disowned {
		be.PutUint16(mad[16:], inquiryAnswer)
	}
	be.PutUint32(mad[24:], i.Asker)
	be.PutUint32(mad[28:], i.Subject)
	be.PutUint32(mad[32:], uint32(i.PSN))
	return mad
}

// DecodeInquiry reports false for any other datagram.
func DecodeInquiry(mad []byte) (Inquiry, bool) {
	if len(mad) != MADLen || be.Uint32(mad) != inquiryHeader {
		return Inquiry{}, false
	}
	attribute := be.Uint16(mad[16:])
	return Inquiry{
		Asker: be.Uint32(mad[24:]) & psnMask, Subject: be.Uint32(mad[28:]) & psnMask, PSN: PSN(be.Uint32(mad[32:])) & psnMask,
		Disowned: attribute == inquiryAnswer,
	}, attribute == inquiryQuestion || attribute == inquiryAnswer
}

// BTH returns what the base transport header of the packet says.
func (b *Bounce) BTH() (opcode Opcode, qpn uint32, psn PSN) {
	return Opcode(b.Packet[0]), be.Uint32(b.Packet[4:]) & psnMask, PSN(be.Uint32(b.Packet[8:])) & psnMask
}

// MAD returns the packet's management datagram, or nil if it has none or is cut short.
func (b *Bounce) MAD() []byte {
	opcode, qpn, _ := b.BTH()
	start := opcode.HeaderLen()
	if opcode != UD.Opcode(SendOnly) || qpn != ManagementQPN || len(b.Packet) < start+MADLen {
		return nil
	}
	return b.Packet[start:][:MADLen]
}
