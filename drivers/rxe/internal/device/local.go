package device

import (
	"net/netip"

	"github.com/verbena/verbena/drivers/rxe/internal/shm"
)

// drainRounds is enough to empty every ring and the socket, and ends the wait
// when other peers keep sending.
const drainRounds = 1024

func (d *Device) listenLocally() {
	d.local = shm.Listen(shm.Host{Addr: d.Addr(), Lock: &d.mu, Ready: d.ringReady, Drain: d.drain, Lost: d.loseLocalPeer})
}

// ringRounds is how long the goroutine of a ring serves before it leaves that to
// another, since the peer's regions wait for it to map and unmap them.
const ringRounds = 256

func (d *Device) ringReady() { d.serve(ringRounds) }

func (d *Device) drain() {
	for i := 0; i < drainRounds && d.progress(true); i++ {
	}
	d.setAlarm()
}

// preferLocal moves a peer to shared memory if there is a ring to it.
func (d *Device) preferLocal(p *peer) {
	if ring := d.local.To(p.addr); ring != nil {
		p.UseLocal(ring, shm.Budget)
	}
}

func (d *Device) loseLocalPeer(addr netip.AddrPort) {
	if p := d.peers[addr]; p != nil {
		d.engine.LosePeer(p.Peer)
	}
	if d.err == nil {
		d.ringAt(0) // to send what that has caused
	}
}
