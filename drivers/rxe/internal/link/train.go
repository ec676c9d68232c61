package link

import "encoding/binary"

// A train is short RC sends with consecutive PSNs, which share one header on a
// Local link. Its payload has, for each, a word with the length and then the
// bytes, padded to a word. A request for an ACK is the last one's.
const (
	MaxTrain = 2 << 10
	// MaxCar is the longest message in a train, and fits every MTU.
	MaxCar = 256

	carHeader = 4
)

// AddCar extends a train, which has the capacity, by a message of that size. It
// returns the room for the message too.
func AddCar(train []byte, size int) (longer, room []byte) {
	at := len(train)
	train = train[:at+carHeader+(size+3)&^3]
	binary.NativeEndian.PutUint32(train[at:], uint32(size))
	return train, train[at+carHeader:][:size]
}

// HasRoom reports whether any message can be added to the train.
func HasRoom(train []byte) bool { return len(train) <= MaxTrain-carHeader-MaxCar }

// NextCar splits off the first message of a train. It reports false at the end,
// and at garbage. It reads the length once, since another process can change it.
func NextCar(train []byte) (message, rest []byte, ok bool) {
	if len(train) < carHeader {
		return nil, nil, false
	}
	size := uint64(binary.NativeEndian.Uint32(train))
	if end := carHeader + (size+3)&^3; size <= MaxCar && end <= uint64(len(train)) {
		return train[carHeader:][:size], train[end:], true
	}
	return nil, nil, false
}

// Uncouple passes the messages of a train to r as packets of their own.
func (p *Packet) Uncouple(r Receiver) {
	ask := p.AckRequest
	p.Train = false
	for message, rest, ok := NextCar(p.Payload); ok; message, rest, ok = NextCar(rest) {
		p.Payload, p.AckRequest = message, ask && len(rest) == 0
		r.Receive(p)
		p.PSN = p.PSN.Add(1)
	}
}
