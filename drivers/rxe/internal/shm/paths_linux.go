package shm

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/drivers/rxe/internal/link"
	"github.com/verbena/verbena/verbs/driver"
)

// Beyond these limits, traffic takes a slower way and still arrives.
const (
	maxPeers   = 1024 // in each direction; more use UDP
	maxRegions = 1024 // that can be lent from, each of which holds a descriptor; more are copied
	// greetingWait is how long a device has to answer. One that does not is
	// reached by UDP, and left alone for as long again.
	greetingWait = 2 * time.Second
)

// Paths is the rings of one device. A nil Paths has none.
type Paths struct {
	host     Host
	listener *net.UnixListener
	running  sync.WaitGroup

	dialing sync.Mutex
	silent  map[netip.AddrPort]time.Time // guarded by dialing

	closed    bool
	senders   map[netip.AddrPort]*Sender
	unflushed []*Sender
	receivers []*receiver
	accepted  map[*control]struct{}

	regions    int
	lastRegion uint64

	frames, loans, overflows, broken uint64
}

// Listen lets devices on this host reach this one. It returns nil if it cannot,
// and they then use UDP.
func Listen(host Host) *Paths {
	name := socketName(host.Addr)
	listener, err := net.ListenUnix(name.Net, name)
	if err != nil {
		return nil
	}
	p := &Paths{
		host: host, listener: listener, silent: map[netip.AddrPort]time.Time{},
		senders: map[netip.AddrPort]*Sender{}, accepted: map[*control]struct{}{},
	}
	p.running.Go(p.accept)
	return p
}

func (p *Paths) accept() {
	for {
		conn, err := p.listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(10 * time.Millisecond) // out of descriptors, most likely
			continue
		}
		if c, err := newControl(conn); err == nil {
			p.running.Go(func() { p.serveReceiver(c) })
		}
	}
}

// locked runs f under the host's lock unless the paths are closed.
func (p *Paths) locked(f func()) (ran bool) {
	p.host.Lock.Lock()
	defer p.host.Lock.Unlock()
	if p.closed {
		return false
	}
	f()
	return true
}

// InUse reports whether any ring leads here.
func (p *Paths) InUse() bool { return p != nil && len(p.receivers) > 0 }

// Poll passes one batch from each ring to r, and reports whether there was any.
func (p *Paths) Poll(r link.Receiver) (found bool) {
	if p == nil {
		return false
	}
	for _, in := range p.receivers {
		if in.poll(r) {
			if found = true; in.broken {
				p.broken++
				in.control.close() // its goroutine takes it off the list
			}
		}
	}
	return found
}

// Watch asks for a call of Ready. It reports false if there is something to Poll
// already.
func (p *Paths) Watch() (idle bool) {
	idle = true
	if p != nil {
		for _, in := range p.receivers {
			idle = in.sleep() && idle
		}
	}
	return idle
}

// Flush publishes what was added to the senders.
func (p *Paths) Flush() {
	if p != nil && len(p.unflushed) > 0 {
		p.flush()
	}
}

func (p *Paths) flush() {
	for _, s := range p.unflushed {
		s.flush()
	}
	p.unflushed = p.unflushed[:0]
}

// Share returns a region that can be lent from, or nil if this one cannot.
func (p *Paths) Share(fd int, offset int64, mem []byte) *link.Region {
	if p == nil || len(mem) < link.MinLentRun || p.regions == maxRegions {
		return nil
	}
	own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	p.regions++
	p.lastRegion++
	return &link.Region{ID: p.lastRegion, FD: own, Offset: offset, Mem: mem}
}

// Unshare recalls all loans from a region, and has the peers unmap it.
func (p *Paths) Unshare(region *link.Region) {
	for _, s := range p.senders {
		s.unshare(region)
	}
	closeFD(region.FD)
	p.regions--
}

// AddCounters adds the counters of the paths to c.
func (p *Paths) AddCounters(c driver.Counters) {
	var frames, loans, overflows, broken uint64
	if p != nil {
		frames, loans, overflows, broken = p.frames, p.loans, p.overflows, p.broken
		for _, in := range p.receivers {
			frames += in.frames
		}
		for _, s := range p.senders {
			overflows += s.overflows
		}
	}
	c["shm_frames_received"], c["shm_payloads_lent"], c["shm_ring_full"], c["shm_rings_corrupt"] = frames, loans, overflows, broken
}

// Close ends all paths. The returned channel closes when their goroutines have
// ended, for which they need the host's lock.
func (p *Paths) Close() <-chan struct{} {
	stopped := make(chan struct{})
	if p == nil {
		close(stopped)
		return stopped
	}
	p.closed = true
	_ = p.listener.Close() // it has no file, and nothing to lose
	for _, s := range p.senders {
		s.close()
	}
	for c := range p.accepted {
		c.close()
	}
	p.receivers = slices.Delete(p.receivers, 0, len(p.receivers))
	go func() {
		p.running.Wait()
		close(stopped)
	}()
	return stopped
}
