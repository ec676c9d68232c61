package share

import "net"

// Messages never wait for their receiver. They queue while it is stopped, and like
// datagrams they may be lost.

// SendTo sends a message to the member that has a slot. It reports whether there is one.
func (m *Member) SendTo(slot int, message []byte) bool {
	return m.send(m.slotName(slot), kindMessage, message)
}

// Offer makes this member the receiver of what is sent to a name, until withdraw is
// called. If another has that name, the error matches EADDRINUSE.
func (m *Member) Offer(name string) (withdraw func(), err error) {
	if m.config.Private {
		return func() {}, nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closing.Err() != nil {
		return nil, net.ErrClosed
	}
	listener, err := listen(m.name("offer/" + name))
	if err != nil {
		return nil, err
	}
	m.serve(listener, false)
	return func() { _ = listener.Close() }, nil // the senders of what is lost send again
}

// SendToOffer sends a message to the member that offers a name. It reports whether
// there is one.
func (m *Member) SendToOffer(name string, message []byte) bool {
	return m.send(m.name("offer/"+name), kindMessage, message)
}

// Broadcast sends a message to all other members. It reports whether there are any.
func (m *Member) Broadcast(message []byte) (sent bool) {
	if !m.met.Load() {
		return false
	}
	for _, slot := range m.recentScan() {
		sent = m.send(m.slotName(slot), kindBroadcast, message) || sent
	}
	return sent
}

func (m *Member) send(name string, kind byte, message []byte) bool {
	if m.config.Private {
		return false
	}
	c, exists := dial(name)
	if c != nil {
		_ = c.write(kind, message, nil) // the first record of a call always has room
		c.close()
	}
	return exists
}
