package share

import (
	"net"
	"slices"
	"time"
)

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
	withdraw = func() { _ = listener.Close() } // the senders of what is lost send again
	m.serving.Go(func() {
		defer withdraw()
		m.serve(listener, false)
	})
	return withdraw, nil
}

// SendToOffer sends a message to the member that offers a name. It reports whether
// there is one.
func (m *Member) SendToOffer(name string, message []byte) bool {
	return m.send(m.name("offer/"+name), kindMessage, message)
}

// Any host's packet can cause a broadcast. So in each periodLength a member looks for the
// others once, and begins no broadcast after periodCalls.
const (
	periodLength = 100 * time.Millisecond
	periodCalls  = 512
)

type broadcastPeriod struct {
	began  time.Time
	others []int // their slots
	calls  int
}

// Broadcast sends a message to all other members. It reports whether there are any.
func (m *Member) Broadcast(message []byte) (sent bool) {
	if !m.met.Load() {
		return false
	}
	slots, allowed := m.allowBroadcast()
	if !allowed {
		return true
	}
	for _, slot := range slots {
		sent = m.send(m.slotName(slot), kindBroadcast, message) || sent
	}
	return sent
}

func (m *Member) allowBroadcast() (slots []int, allowed bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.period.began) >= periodLength {
		m.mu.Unlock()
		others := slices.Collect(m.otherSlots(0))
		m.mu.Lock()
		m.period = broadcastPeriod{began: time.Now(), others: others}
	}
	allowed = m.period.calls < periodCalls
	m.period.calls += len(m.period.others)
	return m.period.others, allowed
}

func (m *Member) send(name string, kind byte, message []byte) bool {
	if m.config.Private {
		return false
	}
	c, exists := m.dial(name)
	if c != nil {
		_ = c.write(kind, message, m.proof()) // the first record of a call always has room
		c.close()
	}
	return exists
}
