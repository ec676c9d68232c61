package ucma

import (
	"context"
	"errors"
	"net/netip"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/kernel/sysfs"
)

// On iWARP a request and its reply are the first messages of a TCP connection
// (RFC 5044, 7.1), and nothing confirms the reply. The kernel takes the QP to RTS.

// hostHasIWARP reports whether a wildcard listener would be on an iWARP device too.
func (d *device) hostHasIWARP() bool {
	devices, _ := sysfs.Devices(d.root) // this device was found there
	return slices.ContainsFunc(devices, func(d sysfs.Device) bool { return d.NodeType == sysfs.NodeRNIC })
}

// listenOnIPv4 gives a wildcard listener for IPv6 a twin for IPv4, whose events come
// with its own. On iWARP one listener cannot serve both: the kernel would refuse the
// requests of the other version.
func (i *id) listenOnIPv4(c *channel, port uint16, backlog int) error {
	num, err := i.create(c)
	if err != nil {
		return err
	}
	i.twin = &num
	address := bind{ID: num}
	address.AddrSize, _ = address.Addr.set(netip.AddrPortFrom(netip.IPv4Unspecified(), port)) // only a zone can be wrong
	if err := send(c, cmdBind, &address); err != nil {
		return err
	}
	return send(c, cmdListen, &listen{ID: num, Backlog: uint32(backlog)})
}

// dial is a connect command that runs beside its caller. Soft-iWARP makes the TCP
// connection within that command, which can take minutes.
type dial struct {
	done chan struct{}
	err  error // set before done is closed

	// message is read by the kernel, again whenever a signal restarts the command.
	message struct {
		header cmdHdr
		body   connect
	}
	mu     sync.Mutex
	thread int // that is in the command, or 0; guarded by mu
}

func (i *id) startDial(in connect) error {
	if i.dev.isRemoved() {
		return iface.ErrRemoved
	}
	d := &dial{done: make(chan struct{})}
	d.message.header = cmdHdr{Cmd: cmdConnect, In: uint16(unsafe.Sizeof(in))}
	d.message.body = in
	if !i.dial.CompareAndSwap(nil, d) {
		return explain("connect", unix.EINVAL)
	}
	go func() {
		defer close(d.done)
		d.err = i.do(d.run)
	}()
	return nil
}

// run is called on a locked thread.
func (d *dial) run(c *channel) error {
	d.setThread(unix.Gettid())
	defer d.setThread(0)
	for {
		// Not unix.Write, which tells the race detector that it reads what abort changes.
		_, _, errno := unix.Syscall(unix.SYS_WRITE, uintptr(c.fd), uintptr(unsafe.Pointer(&d.message)), unsafe.Sizeof(d.message))
		runtime.KeepAlive(c)
		switch errno {
		case 0:
			return nil
		case unix.EINTR:
		default:
			return errno
		}
	}
}

func (d *dial) setThread(thread int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.thread = thread
}

// abort ends a command that waits for the peer's TCP. A signal alone would only
// restart it, so it first becomes a command that the kernel does not know. The
// runtime ignores a SIGURG that it did not send.
func (d *dial) abort() {
	const noCommand = 1<<32 - 1
	atomic.StoreUint32(&d.message.header.Cmd, noCommand) // the kernel may be reading it
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.thread != 0 {
		_ = unix.Tgkill(unix.Getpid(), d.thread, unix.SIGURG) // at worst the command runs to its end
	}
}

// awaitDial waits for the connect command. If that has failed, it returns the
// event or the error that takes the place of the reply.
func (i *id) awaitDial(ctx context.Context, d *dial) (driver.Event, error) {
	select {
	case <-d.done:
	case <-ctx.Done():
		return driver.Event{}, ctx.Err()
	case <-i.dev.removed:
		return driver.Event{}, iface.ErrRemoved
	}
	switch {
	case errors.Is(d.err, unix.ECONNREFUSED):
		return driver.Event{Type: driver.EventRejected, Reason: driver.ReasonNoListener}, nil
	case errors.Is(d.err, unix.ETIMEDOUT):
		return driver.Event{Type: driver.EventUnreachable}, nil
	}
	return driver.Event{}, explain("connect", d.err)
}

// translateIWARP is translate for the events that differ on iWARP.
func (i *id) translateIWARP(raw *eventResp) (event driver.Event, ok bool) {
	p := raw.conn()
	switch {
	case raw.Event == eventEstablished && i.dial.Load() != nil:
		// Unlike those of a request, these depths are from the peer's point of view.
		event.Type = driver.EventReply
		event.Peer = driver.Params{InitiatorDepth: p.InitiatorDepth, ResponderResources: p.ResponderResources}
		event.Peer.PrivateData = padded(i.privateData(raw), driver.MaxReplyData)
	case raw.Event == eventRejected:
		// A rejection has no reason, and drivers do not agree on its errno.
		event.Type = driver.EventRejected
		event.Reason = driver.ReasonConsumer
		event.Peer.PrivateData = padded(i.privateData(raw), driver.MaxRejectData)
	default:
		return event, false
	}
	i.answered.Store(true)
	return event, true
}

// padded makes data as long as InfiniBand's would be. A C peer may send more.
func padded(data []byte, length int) []byte {
	return slices.Concat(data, make([]byte, max(length-len(data), 0)))
}
