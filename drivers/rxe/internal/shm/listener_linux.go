package shm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/drivers/rxe/internal/watch"
	"github.com/verbena/verbena/internal/ownfd"
	"github.com/verbena/verbena/internal/shmem"
)

// maxUngreeted connections can wait for their greeting. One more drops the oldest.
const maxUngreeted = 256

// Listener makes the links of one device. They meet over an abstract Unix socket
// that is named for the address of a lane. A nil Listener makes none.
type Listener struct {
	scope int

	mu        sync.Mutex // guards what follows; it is taken before a lane's lock
	watch     *watch.Set // nil once closed
	doors     []door
	ungreeted []door
}

// door is a socket, listening or accepted, and the port that it leads to.
type door struct {
	socket
	port *Port
}

// greeting is what the dialer sends, with the descriptor of the link's memory. It
// does not wait for an answer.
type greeting struct {
	Addr       [16]byte
	Port, Slot uint16
}

func (l *Listener) socketName(lane Address) *unix.SockaddrUnix {
	return &unix.SockaddrUnix{Name: fmt.Sprintf("@verbena/rxe/%d/%d/%v/%d/%d", layoutVersion, os.Geteuid(), lane.Device, l.scope, lane.Slot)}
}

const socketFlags = unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC

// Listen returns a listener with no ports, or nil if it cannot. The scope is the index
// of the interface if the device's address is link-local, and otherwise 0.
func Listen(scope int) *Listener {
	l := &Listener{scope: scope}
	l.mu.Lock()
	defer l.mu.Unlock()
	var err error
	l.watch, err = watch.New(func([]unix.EpollEvent) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.accept()
	})
	if err != nil {
		return nil
	}
	return l
}

// Add lets lanes on this host reach a port. If it cannot, they use packets.
func (l *Listener) Add(port *Port) {
	if l == nil {
		return
	}
	fd, err := ownfd.Keep(unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|socketFlags, 0))
	if err != nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.watch == nil || unix.Bind(fd, l.socketName(port.Address)) != nil || unix.Listen(fd, maxLinks) != nil || !l.add(fd) {
		shmem.CloseFD(fd)
		return
	}
	l.doors = append(l.doors, door{socket{fd: fd}, port})
}

// add watches a descriptor by its edges, so that a process which is out of
// descriptors does not spin. Peers that it leaves waiting fall back to packets.
func (l *Listener) add(fd int) bool {
	return l.watch.Control(unix.EPOLL_CTL_ADD, fd, unix.EPOLLIN|unix.EPOLLET) == nil
}

// accept takes the links that have been dialed.
func (l *Listener) accept() {
	l.ungreeted = slices.DeleteFunc(l.ungreeted, l.takeGreeting)
	for _, d := range l.doors {
		l.acceptAt(d)
	}
}

func (l *Listener) acceptAt(listening door) {
	for {
		fd, _, err := unix.Accept4(listening.fd, socketFlags)
		if err != nil {
			return
		}
		accepted, ok := newSocket(ownfd.Move(fd))
		s := door{accepted, listening.port}
		if !ok || l.takeGreeting(s) {
			continue
		}
		if !l.add(s.fd) {
			s.close()
			continue
		}
		l.ungreeted = append(l.ungreeted, s)
		if len(l.ungreeted) > maxUngreeted {
			l.ungreeted[0].close()
			l.ungreeted = l.ungreeted[1:]
		}
	}
}

// takeGreeting reports false if that has not come yet. Otherwise the socket has gone
// to a lane, or been closed.
func (l *Listener) takeGreeting(s door) bool {
	var hello greeting
	data, oob := make([]byte, binary.Size(hello)), make([]byte, unix.CmsgSpace(4))
	n, oobLen, _, _, err := unix.Recvmsg(s.fd, data, oob, unix.MSG_CMSG_CLOEXEC)
	if errors.Is(err, unix.EAGAIN) {
		return false
	}
	_ = l.watch.Control(unix.EPOLL_CTL_DEL, s.fd, 0) // it may never have been added
	fds := shmem.DescriptorsIn(oob[:oobLen])
	defer func() {
		for _, fd := range fds {
			shmem.CloseFD(fd)
		}
	}()
	_, err = binary.Decode(data[:max(n, 0)], native, &hello)
	if err != nil || len(fds) != 1 {
		s.close()
		return true
	}
	mem, err := shmem.Map(fds[0], 0, linkLen)
	if err != nil {
		s.close()
		return true
	}
	from := Address{netip.AddrPortFrom(netip.AddrFrom16(hello.Addr).Unmap(), hello.Port), int(hello.Slot)}
	s.port.adopt(newLink(s.port, s.socket, mem, 1), from)
	return true
}

// Dial makes sure of a link from a port to the lane that one of its QPs has been
// connected to, if that is on this host. The caller does not hold the port's lock.
func (l *Listener) Dial(from *Port, to Address) {
	if l == nil || !from.needsLink(to) {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.accept() // the peer may have dialed first
	if l.watch != nil && from.needsLink(to) {
		l.dial(from, to)
		l.accept()
	}
}

func (l *Listener) dial(from *Port, to Address) {
	fd, err := ownfd.Keep(unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|socketFlags, 0))
	if err != nil {
		return
	}
	if unix.Connect(fd, l.socketName(to)) != nil {
		shmem.CloseFD(fd)
		return
	}
	s, ok := newSocket(fd)
	if !ok {
		return
	}
	mem, file, err := shmem.New("verbena-ring", linkLen)
	if err != nil {
		s.close()
		return
	}
	defer shmem.CloseFD(file)
	made, own := newLink(from, s, mem, 0), from.Address
	hello, _ := binary.Append(nil, native, greeting{own.Device.Addr().As16(), own.Device.Port(), uint16(own.Slot)}) // its size is fixed
	if unix.Sendmsg(fd, hello, unix.UnixRights(file), nil, unix.MSG_NOSIGNAL) != nil {
		made.free()
		return
	}
	from.adopt(made, to)
}

// Close stops listening, and waits for the listener's goroutine.
func (l *Listener) Close() {
	if l == nil {
		return
	}
	l.mu.Lock()
	stopped := l.close()
	l.mu.Unlock()
	if stopped != nil {
		<-stopped
	}
}

func (l *Listener) close() (stopped <-chan struct{}) {
	if l.watch == nil {
		return nil
	}
	stopped = l.watch.Close()
	l.watch = nil
	for _, d := range slices.Concat(l.doors, l.ungreeted) {
		d.close()
	}
	l.doors = nil
	l.ungreeted = nil
	return stopped
}
