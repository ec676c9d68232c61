package host

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// ethernetMTU is what nearly every path carries, so no probe is spent on it.
	ethernetMTU = 1500
	discardPort = 9
	// answerTimeout is the wait for a router's ICMP. The peer's own ends it sooner.
	answerTimeout = 10 * time.Millisecond
	maxProbes     = 4 // one for each router that narrows the path, and one that passes
	probeInterval = time.Minute
	// maxProbedPeers bounds the memory and the traffic that forged requests can cause.
	maxProbedPeers = 4096
)

// PathMTU returns the IP MTU of the route between two addresses, or 0 if it is
// not known. The zone of either address names the interface, and from may be the
// zero Addr. It takes some microseconds.
//
// The kernel knows of a narrow link beyond a router only once that has refused a
// packet. With probe, PathMTU provokes that on a route that is wider than 1500:
// it sends a full-size datagram to the peer's discard port, and waits up to 10 ms
// for the answer, again while the MTU falls. It does so once a minute at most for
// each peer.
func PathMTU(ctx context.Context, from, to netip.Addr, probe bool) int {
	p, err := newPath(from, to)
	if err != nil {
		return 0
	}
	mtu := p.mtu()
	if !probe || mtu <= ethernetMTU || !p.hasRouter() {
		return mtu
	}
	probed, mine := probes.claim(p, time.Now())
	if mine {
		p.probe(ctx)
		close(probed)
	}
	select {
	case <-probed:
	case <-ctx.Done():
	}
	return p.mtu()
}

// mtu returns the kernel's present idea of the path's MTU.
func (p path) mtu() int {
	fd, mtu, err := p.connect()
	if err != nil {
		return 0
	}
	_ = unix.Close(fd) // nothing was sent
	return mtu
}

func (p path) probe(ctx context.Context) {
	for range maxProbes {
		if ctx.Err() != nil || !p.isRefusedAsTooBig() {
			return
		}
	}
}

// isRefusedAsTooBig sends one datagram that fills the route's MTU.
func (p path) isRefusedAsTooBig() bool {
	fd, mtu, err := p.connect()
	if err != nil {
		return false
	}
	socket := os.NewFile(uintptr(fd), "MTU probe")
	defer socket.Close()
	if mtu <= ethernetMTU || socket.SetDeadline(time.Now().Add(answerTimeout)) != nil {
		return false
	}
	headers := 40 + 8
	if p.to.Is4() {
		headers = 20 + 8
	}
	datagram := make([]byte, min(mtu, 1<<16-1)-headers)
	if _, err = socket.Write(datagram); err == nil {
		_, err = socket.Read(datagram) // an ICMP error fails it
	}
	// An error that came with the deadline shows only in the route.
	return errors.Is(err, unix.EMSGSIZE) || p.mtu() < mtu
}

// probeLog remembers the paths that were probed lately.
type probeLog struct {
	mu     sync.Mutex // guards recent
	recent map[probeKey]probeRecord
}

type probeKey struct {
	path      path
	namespace uint64 // each has routes of its own
}

type probeRecord struct {
	at   time.Time
	done chan struct{}
}

var probes = probeLog{recent: map[probeKey]probeRecord{}}

// claim returns a channel that closes when the path has been probed. If mine is
// set, the caller probes it and closes the channel.
func (l *probeLog) claim(p path, now time.Time) (done chan struct{}, mine bool) {
	key := probeKey{p, namespace()}
	expired := func(_ probeKey, r probeRecord) bool { return now.Sub(r.at) >= probeInterval }
	l.mu.Lock()
	defer l.mu.Unlock()
	if record, ok := l.recent[key]; ok && !expired(key, record) {
		return record.done, false
	}
	maps.DeleteFunc(l.recent, expired)
	done = make(chan struct{})
	if len(l.recent) >= maxProbedPeers {
		close(done)
		return done, false
	}
	l.recent[key] = probeRecord{now, done}
	return done, true
}

// namespace identifies the calling thread's network namespace. Before Linux 5.14 it is 0.
func namespace() uint64 {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(fd)
	cookie, _ := unix.GetsockoptUint64(fd, unix.SOL_SOCKET, unix.SO_NETNS_COOKIE)
	return cookie
}
