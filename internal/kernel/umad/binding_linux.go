package umad

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/kernel/sysfs"
	"github.com/verbena/verbena/mad/driver"
	verbs "github.com/verbena/verbena/verbs/driver"
)

const (
	classSubnet         = 0x01
	classPerformance    = 0x04
	classSubnetDirected = 0x81
	// maxServedVersion is the highest class version in the kernel's tables.
	maxServedVersion = 0x82
	defaultHopLimit  = 64
	roceV2Port       = 4791
)

var be = binary.BigEndian

// errIPv4 spares the sender a wait in vain. The kernel matches an answer to its
// request by the GIDs in the global route header, where over IPv4 it finds an IP
// header. One who knows better, as with RoCE v1, can name the GID index.
var errIPv4 = fmt.Errorf("the kernel drops answers that come over IPv4; give the peer's IPv6 address: %w", errors.ErrUnsupported)

// binding is an open umad file with its agent.
type binding struct {
	dev      *device
	port     uint8
	ethernet bool
	// grhRequired is for an InfiniBand port.
	grhRequired bool
	file        *os.File
	raw         syscall.RawConn
	agent       uint32
	in          message // only one Recv runs at a time

	mu   sync.Mutex
	gids []sysfs.GID // read when first needed
}

func open(d *device, path string, want driver.BindConfig) (*binding, error) {
	file, err := os.OpenFile(path, os.O_RDWR|unix.O_NONBLOCK, 0)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("%w; management datagrams need root, or a udev rule that grants the file", err)
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%w; in a container, pass the file in with --device", err)
	case err != nil:
		return nil, err
	}
	b := &binding{dev: d, port: want.Port, ethernet: d.ethernet(want.Port), file: file}
	if b.raw, err = file.SyscallConn(); err == nil {
		err = b.registerAll(want)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), file.Close())
	}
	return b, nil
}

func (b *binding) registerAll(want driver.BindConfig) (err error) {
	var r registration
	if want.Class != classSubnet {
		r.qpn = 1
	}
	// An agent without a class gets only answers, and takes no room in the
	// kernel's tables.
	if want.Methods != (driver.MethodSet{}) {
		if want.Version > maxServedVersion {
			return fmt.Errorf("the kernel serves no class version above %d: %w", maxServedVersion, errors.ErrUnsupported)
		}
		r.class, r.version, r.oui, r.methods = want.Class, want.Version, want.OUI, want.Methods
	}
	if b.agent, err = b.register(r); err == nil && r.class == classSubnet {
		r.class = classSubnetDirected
		_, err = b.register(r)
	}
	return err
}

func (b *binding) register(r registration) (uint32, error) {
	var errno syscall.Errno
	if err := b.raw.Control(func(fd uintptr) {
		// The kernel reads and writes r only during the call.
		_, _, errno = unix.Syscall(unix.SYS_IOCTL, fd, ioctlRegisterAgent2, uintptr(unsafe.Pointer(&r)))
	}); err != nil {
		return 0, err
	}
	switch {
	case errno == 0:
		return r.id, nil
	case errno == unix.EPIPE:
		return 0, iface.ErrRemoved
	case errno == unix.EPROTONOSUPPORT && r.qpn == 0 && b.ethernet:
		return 0, fmt.Errorf("the port is on Ethernet, which has no subnet management (%w): %w", errno, errors.ErrUnsupported)
	case errno == unix.EPROTONOSUPPORT && r.qpn == 0:
		return 0, fmt.Errorf("the port has no QP0 (%w); if it has planes, run 'rdma dev add smi0 type SMI parent %s': %w",
			errno, b.dev.Name, errors.ErrUnsupported)
	case errno == unix.EPROTONOSUPPORT:
		return 0, fmt.Errorf("the port has no QP1 (%w): %w", errno, errors.ErrUnsupported)
	case errno == unix.EINVAL && r.class != 0: // its other causes have been ruled out
		return 0, fmt.Errorf("%w: the kernel or another program serves these methods of class %#02x (%w)", driver.ErrBusy, r.class, errno)
	case errno == unix.ENOMEM:
		return 0, fmt.Errorf("%w: the kernel has no room for the agent (%w)", driver.ErrLimit, errno)
	}
	return 0, fmt.Errorf("register an agent: %w", errno)
}

func (b *binding) send(packets []driver.Packet) (int, error) {
	var m message
	for i := range packets {
		p := &packets[i]
		if b.ethernet && p.Timeout > 0 && p.Addr.GID.Addr().Is4() && !p.Addr.HasGIDIndex {
			return i, errIPv4
		}
		m.header = header{id: b.agent, timeoutMS: uint32((p.Timeout + time.Millisecond - 1) / time.Millisecond)}
		if err := b.address(&m.header, p.Addr); err != nil {
			return i, err
		}
		copy(m.data[:], p.Data[:])
		if _, err := b.file.Write(m.bytes(driver.Size)); err != nil {
			return i, b.sendError(err)
		}
	}
	return len(packets), nil
}

func (b *binding) sendError(err error) error {
	if !b.dev.present(b.port) || errors.Is(err, unix.EIO) {
		return iface.ErrRemoved
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.gids = nil // the table may have changed
	return fmt.Errorf("the kernel refused the datagram or its address: %w", err)
}

func (b *binding) address(h *header, a driver.Address) error {
	switch {
	case b.ethernet && a.GID.IsZero():
		return fmt.Errorf("%w: the port is on Ethernet, so the address needs a GID", driver.ErrInvalid)
	case b.grhRequired && a.GID.IsZero():
		return fmt.Errorf("%w: the port requires a GRH, so the address needs a GID beside its LID", driver.ErrInvalid)
	case a.UDPPort != 0 && a.UDPPort != roceV2Port:
		return fmt.Errorf("%w: UDPPort is %d, and the kernel sends only to %d", driver.ErrInvalid, a.UDPPort, roceV2Port)
	case a.QKey != 0 && a.QKey != driver.QKey: // ib_umad_write never reads the header's
		return fmt.Errorf("QKey is %#x, and the kernel sends only with %#x: %w", a.QKey, uint32(driver.QKey), errors.ErrUnsupported)
	case a.HasGIDIndex && (a.GIDIndex < 0 || a.GIDIndex > math.MaxUint8):
		return fmt.Errorf("%w: GIDIndex is %d, and the kernel takes 0 to %d", driver.ErrInvalid, a.GIDIndex, math.MaxUint8)
	}
	be.PutUint32(h.qpn[:], a.QPN)
	be.PutUint32(h.qkey[:], a.QKey)
	be.PutUint16(h.lid[:], a.LID)
	h.serviceLevel, h.pathBits, h.pkeyIndex = a.ServiceLevel, a.PathBits, a.PKeyIndex
	if a.GID.IsZero() {
		return nil
	}
	h.grhPresent, h.gid, h.trafficClass, h.hopLimit = 1, a.GID, a.TrafficClass, cmp.Or(a.HopLimit, defaultHopLimit)
	be.PutUint32(h.flowLabel[:], a.FlowLabel)
	var err error
	if a.HasGIDIndex {
		h.gidIndex = uint8(a.GIDIndex)
	} else if b.ethernet {
		h.gidIndex, err = b.source(a.GID)
	}
	return err
}

func (b *binding) source(to verbs.GID) (uint8, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	index, ok := sourceGID(b.gids, to)
	if !ok {
		b.gids = b.dev.GIDs(int(b.port))
		index, ok = sourceGID(b.gids, to)
	}
	switch {
	case ok:
		return index, nil
	case !b.dev.present(b.port):
		return 0, iface.ErrRemoved
	}
	return 0, fmt.Errorf("%w: %s has no GID from which %v can be reached; give its interface an address of that kind", driver.ErrInvalid, b.dev.Name, to)
}

func (b *binding) recv(ctx context.Context, packets []driver.Packet) (int, error) {
	for ctx.Err() == nil {
		// A deadline is what wakes a read. One that an earlier context sets late
		// costs only another turn of this loop.
		if err := b.file.SetReadDeadline(time.Time{}); err != nil {
			return 0, err
		}
		stop := context.AfterFunc(ctx, func() { _ = b.file.SetReadDeadline(time.Unix(1, 0)) })
		n, readErr := 0, error(nil)
		waitErr := b.raw.Read(func(fd uintptr) bool {
			n, readErr = b.drain(int(fd), packets)
			return n > 0 || readErr != nil
		})
		stop()
		switch {
		case n > 0:
			return n, nil
		case errors.Is(waitErr, os.ErrDeadlineExceeded):
		case waitErr != nil || errors.Is(readErr, unix.EIO):
			// The kernel polls as an error, and reads as EIO, once the device has gone.
			return 0, iface.ErrRemoved
		default:
			return 0, fmt.Errorf("read %s: %w", b.file.Name(), readErr)
		}
	}
	return 0, ctx.Err()
}

// drain reads the packets that are ready.
func (b *binding) drain(fd int, packets []driver.Packet) (n int, err error) {
	for n < len(packets) {
		size, err := unix.Read(fd, b.in.bytes(len(b.in.data)))
		switch {
		case errors.Is(err, unix.EAGAIN):
			return n, nil
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return n, err
		case size < headerSize:
			return n, fmt.Errorf("%d bytes are too few for a header", size)
		case size <= headerSize+driver.Size:
			packets[n] = b.in.packet(size - headerSize)
			n++
		}
	}
	return n, nil
}

func (m *message) packet(size int) driver.Packet {
	p := driver.Packet{Lost: m.status != 0, Addr: driver.Address{
		LID: be.Uint16(m.lid[:]), ServiceLevel: m.serviceLevel, PathBits: m.pathBits, PKeyIndex: m.pkeyIndex, QPN: be.Uint32(m.qpn[:]),
	}}
	if m.grhPresent != 0 {
		a := &p.Addr
		a.GID, a.GIDIndex, a.HasGIDIndex = m.gid, int(m.gidIndex), true
		a.HopLimit, a.TrafficClass, a.FlowLabel = m.hopLimit, m.trafficClass, be.Uint32(m.flowLabel[:])
	}
	copy(p.Data[:], m.data[:size])
	return p
}
