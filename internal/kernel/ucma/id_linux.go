package ucma

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/iface"
	verbs "github.com/verbena/verbena/verbs/driver"
)

// id is an rdma_cm_id of the kernel.
type id struct {
	dev      *device
	num      uint32
	protocol driver.Protocol
	qpType   verbs.QPType
	// iwarp is set by describe. It is not that of dev, since a wildcard listener
	// gets requests from all devices.
	iwarp bool
	// These are atomic because mu is held for as long as a dial takes.
	dial     atomic.Pointer[dial] // nil unless Connect was called on iWARP
	answered atomic.Bool          // the dial has its reply or its rejection

	mu        sync.Mutex
	ch        *channel
	listening bool
	twin      *uint32 // the number of a second listener in ch; see listenOnIPv4
	// requests were taken from the kernel ahead of NextEvent; see renew.
	requests []driver.Event
}

// anyUID is given to every ID, since the kernel drops the events of one whose
// UID is 0. The channel tells whose event it is.
const anyUID = 1

func (d *device) newID(protocol driver.Protocol, layout driver.Layout, qpType verbs.QPType) (*id, error) {
	ownType := verbs.RC
	if protocol == driver.ProtocolUDP {
		ownType = verbs.UD
	}
	i := &id{dev: d, protocol: protocol, qpType: cmp.Or(qpType, ownType)}
	switch {
	case d.isRemoved():
		return nil, iface.ErrRemoved
	case protocol != driver.ProtocolTCP && protocol != driver.ProtocolUDP && protocol != driver.ProtocolIB:
		return nil, fmt.Errorf("the kernel has no ports of protocol %v: %w", protocol, errors.ErrUnsupported)
	case layout != driver.LayoutStandard:
		return nil, fmt.Errorf("the kernel has no header layout %v: %w", layout, errors.ErrUnsupported)
	case i.qpType != ownType && protocol != driver.ProtocolIB: // the kernel would ignore it
		return nil, fmt.Errorf("%w: protocol %v is for %v QPs; use protocol %v", driver.ErrInvalid, protocol, ownType, driver.ProtocolIB)
	}
	runtime.LockOSThread() // see do
	defer runtime.UnlockOSThread()
	ch, err := openChannel()
	if err != nil {
		return nil, explain("create an ID", err)
	}
	i.ch = ch
	i.num, err = i.create(ch)
	if err != nil {
		ch.close()
		return nil, explain("create an ID", err)
	}
	return i, nil
}

// create returns the number of a new ID of the kernel, with this one's protocol and type.
func (i *id) create(c *channel) (uint32, error) {
	in, num := createID{UID: anyUID, PS: portSpaceBase + uint16(i.protocol), QPType: uint8(i.qpType)}, new(uint32)
	err := call(c, cmdCreateID, &in, &in.Response, num)
	return *num, err
}

func (i *id) isLookup() bool { return i.qpType == verbs.UD }

// do runs commands on the ID's channel.
//
// The kernel takes a write only from a thread whose credentials are the very
// object that opened the file. After any Setuid or Setgid, even one that changes
// nothing, each thread of a Go program has an object of its own. So on EACCES
// the ID moves to a channel that this thread opens.
func (i *id) do(commands func(*channel) error) error {
	if i.dev.isRemoved() {
		return iface.ErrRemoved
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := commands(i.ch)
	if errors.Is(err, unix.EACCES) {
		if err = i.renew(); err == nil {
			err = commands(i.ch)
		}
	}
	return err
}

func (i *id) renew() error {
	old := i.ch
	ch, err := openChannel()
	if err != nil {
		return fmt.Errorf("after a change of credentials: %w", err)
	}
	err = ch.adopt(i.num, old)
	if err == nil && i.twin != nil {
		err = ch.adopt(*i.twin, old)
	}
	if err != nil {
		ch.close()
		return err
	}
	i.ch = ch
	defer old.close() // which wakes a waiter, to wait on the new one
	// A listener's events have moved, but the IDs of its waiting requests have
	// not, and would end with the old channel. Theirs are the oldest events.
	for stranded := i.listening; stranded; {
		event, err := nextRaw(ch)
		if err != nil {
			break
		}
		if event.Event == eventConnectRequest {
			stranded = i.keepRequest(event, old)
		}
	}
	return nil
}

func (i *id) close() {
	d := i.dial.Load()
	if d == nil || i.answered.Load() {
		i.closeChannel()
		return
	}
	// The kernel destroys an iWARP ID only once its request has been answered or has
	// timed out.
	d.abort()
	go func() {
		<-d.done
		i.closeChannel()
	}()
}

func (i *id) closeChannel() {
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, event := range i.requests {
		event.Request.Handle.(*id).close()
	}
	i.requests = nil
	i.ch.close()
}

func setIDOption[T uint8 | int32](c *channel, num, name uint32, value T) error {
	in := setOption{ID: num, Optname: name, Optlen: uint32(binary.Size(value))}
	return call(c, cmdSetOption, &in, &in.Optval, &value)
}

func setIDFlag(c *channel, num, name uint32, on bool) error {
	if on {
		return setIDOption(c, num, name, int32(1))
	}
	return setIDOption(c, num, name, int32(0))
}

func (i *id) qpAttr(c *channel, state verbs.QPState) (*qpAttr, error) {
	in, out := initQPAttr{ID: i.num, QPState: uint32(state)}, new(qpAttr)
	return out, call(c, cmdInitQPAttr, &in, &in.Response, out)
}

// describe asks for the ID's addresses and, if it has a device, for its port.
func (i *id) describe(c *channel) (driver.ID, error) {
	// Before Linux 5.9 the index is left as it is.
	const noIndex = math.MaxUint32
	in, out := query{ID: i.num}, &queryAddrResp{IBDevIndex: noIndex}
	if err := call(c, cmdQuery, &in, &in.Response, out); err != nil {
		return driver.ID{}, err
	}
	described := driver.ID{Handle: i, Local: out.SrcAddr.addrPort(), Remote: out.DstAddr.addrPort(), Port: out.PortNum}
	if out.PortNum == 0 {
		return described, nil
	}
	index, known := i.dev.index()
	described.OtherDevice = binary.BigEndian.Uint64(out.NodeGUID[:]) != i.dev.guid || known && out.IBDevIndex != noIndex && out.IBDevIndex != index
	attr, err := i.qpAttr(c, verbs.StateInit)
	described.PKeyIndex = attr.PKeyIndex
	// Only iWARP has no P_Keys. There the failure of a QP closes its TCP connection.
	i.iwarp = err == nil && verbs.AttrMask(attr.QPAttrMask)&verbs.AttrPKeyIndex == 0
	described.EndsWithQP = i.iwarp
	return described, err
}

// explain adds to an errno the error of the table that it stands for.
func explain(action string, err error) error {
	errno, ok := errors.AsType[unix.Errno](err)
	if !ok {
		return err
	}
	var kind error
	switch errno {
	case unix.EADDRINUSE:
		return errAddrInUse{}
	case unix.EADDRNOTAVAIL, unix.ENODEV, unix.ENETUNREACH, unix.EAFNOSUPPORT:
		kind = driver.ErrNoRoute
	case unix.ETIMEDOUT, unix.EHOSTUNREACH:
		kind = driver.ErrUnreachable
	case unix.EINVAL, unix.ECONNRESET: // the second is iWARP's for a peer that has given up
		kind = driver.ErrInvalid
	case unix.ENOMEM, unix.EMFILE, unix.ENFILE:
		kind = driver.ErrLimit
	case unix.ENXIO, unix.EIO: // the kernel has taken the ID off its device; older ones say EIO
		kind = iface.ErrRemoved
	default:
		return fmt.Errorf("rdma_cm: %s: %w", action, err)
	}
	return fmt.Errorf("%w (rdma_cm: %s: %w)", kind, action, err)
}

// errAddrInUse is both errors of that name, and says it once.
type errAddrInUse struct{}

func (errAddrInUse) Error() string   { return driver.ErrAddrInUse.Error() }
func (errAddrInUse) Unwrap() []error { return []error{driver.ErrAddrInUse, unix.EADDRINUSE} }
