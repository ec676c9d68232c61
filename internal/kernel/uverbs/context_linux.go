package uverbs

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/verbs/driver"
)

// Context is one open descriptor of a device's uverbs node.
type Context struct {
	Device *Device
	// Limits holds the attributes of the device and its ports from Create on.
	Limits

	driverID uint32
	hooks    Hooks
	async    *EventFile
	unwatch  func()

	fdLock sync.RWMutex // held for reading while fd is in use
	fd     int          // -1 once the context has let go of the device

	mu       sync.Mutex // taken after fdLock
	channels map[*EventFile]struct{}
	mappings map[*byte]mapping
}

type mapping struct {
	size     int
	ofDevice bool
}

func (d *Driver) openContext(dev *Device) (*Context, error) {
	if dev.Check() {
		return nil, iface.ErrRemoved
	}
	fd, err := openNode(dev)
	if err != nil {
		return nil, err
	}
	c := &Context{Device: dev, driverID: d.ID, fd: fd, channels: map[*EventFile]struct{}{}, mappings: map[*byte]mapping{}}
	c.unwatch = dev.OnRemoval(c.detach)
	if c.hooks, err = d.Open(c); err != nil {
		c.hooks = Hooks{}
		return nil, errors.Join(fmt.Errorf("open a context on %s: %w", dev.Name, err), c.close())
	}
	c.hooks.Describe(&c.Attr)
	if c.hooks.CreateSRQ == nil {
		c.Attr.MaxSRQ, c.Attr.MaxSRQDepth, c.Attr.MaxSRQSGE = 0, 0, 0
	}
	if !d.XRC {
		c.Attr.Caps &^= driver.DeviceExtendedRC
	}
	return c, nil
}

func openNode(dev *Device) (int, error) {
	fd, err := unix.Open(dev.Node(), unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		if dev.Check() {
			return -1, iface.ErrRemoved
		}
		return -1, fmt.Errorf("open %s: %w; `verbena doctor` tells the remedy", dev.Node(), err)
	}
	// A container can be left with the node of a device that is gone, whose number is now another's.
	var stat unix.Stat_t
	if err := unix.Fstatat(fd, "", &stat, unix.AT_EMPTY_PATH); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFCHR || stat.Rdev != unix.Mkdev(dev.Major, dev.Minor) {
		return -1, errors.Join(fmt.Errorf("%s is not the character device %d:%d of %s; make the node again", dev.Node(), dev.Major, dev.Minor, dev.Name), err, unix.Close(fd))
	}
	return fd, nil
}

// Create makes the kernel's context, and reads the attributes of the device
// and its ports.
func (c *Context) Create(u UData) error {
	var resp abi.GetContextResp
	if err := c.Command(abi.CmdGetContext, abi.Bytes(&abi.GetContext{}), abi.Bytes(&resp), u); err != nil {
		return err
	}
	var err error
	if c.async, err = c.adopt(resp.AsyncFD); err != nil {
		return err
	}
	if c.Attr, err = c.queryDevice(); err != nil {
		return err
	}
	c.Attr.CompletionVectors = int(resp.NumCompVectors)
	return c.ReadPorts(c.QueryPort)
}

// Gone reports whether the device has been removed. It is one load.
func (c *Context) Gone() bool { return c.Device.Gone() }

// adopt takes over a descriptor of events that the kernel has just made.
func (c *Context) adopt(fd uint32) (*EventFile, error) {
	file, err := c.Device.NewEventFile(int(fd))
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.Gone() {
		file.Close()
		return nil, iface.ErrRemoved
	}
	c.channels[file] = struct{}{}
	return file, nil
}

func (c *Context) drop(file *EventFile) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.channels, file)
	file.Close()
}

// Map maps size bytes of the device at an offset that the kernel has named,
// with prot such as unix.PROT_WRITE.
func (c *Context) Map(offset uint64, size, prot int) ([]byte, error) {
	c.fdLock.RLock()
	mem, err := c.mmap(c.fd, offset, size, prot, unix.MAP_SHARED)
	c.fdLock.RUnlock()
	return mem, c.mapError(err, size)
}

// Alloc returns zeroed, page-aligned memory outside the Go heap, for a ring
// that the kernel will pin.
func (c *Context) Alloc(size int) ([]byte, error) {
	mem, err := c.mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	return mem, c.mapError(err, size)
}

func (c *Context) mmap(fd int, offset uint64, size, prot, flags int) ([]byte, error) {
	addr, err := unix.MmapPtr(fd, int64(offset), nil, uintptr(size), prot, flags)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.mappings[(*byte)(addr)] = mapping{size, flags&unix.MAP_ANONYMOUS == 0}
	return unsafe.Slice((*byte)(addr), size), nil // mapped until Unmap
}

func (c *Context) mapError(err error, size int) error {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return fmt.Errorf("map %d bytes: %w", size, c.Device.Error(errno))
	}
	return err
}

// Unmap gives back what Map or Alloc returned, and ignores nil. Closing the
// context unmaps what is left.
func (c *Context) Unmap(mem []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unmap(unsafe.SliceData(mem))
}

func (c *Context) unmap(addr *byte) {
	if m, ok := c.mappings[addr]; ok {
		delete(c.mappings, addr)
		_ = unix.MunmapPtr(unsafe.Pointer(addr), uintptr(m.size)) // fails only on a range that is not a mapping
	}
}

// detach lets go of all by which the kernel holds the device for this context.
func (c *Context) detach() {
	c.fdLock.Lock()
	defer c.fdLock.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	for file := range c.channels {
		file.Close()
	}
	for addr, m := range c.mappings {
		if m.ofDevice {
			// MAP_FIXED swaps the pages in one step. If it fails the old ones stay, which is safe too.
			_, _ = unix.MmapPtr(-1, 0, unsafe.Pointer(addr), uintptr(m.size), unix.PROT_READ|unix.PROT_WRITE,
				unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_FIXED|unix.MAP_NORESERVE)
		}
	}
	_ = unix.Close(c.fd) // the descriptor is gone whatever close says
	c.fd = -1
}

func (c *Context) close() error {
	if c.hooks.Close != nil {
		c.hooks.Close()
	}
	c.unwatch()
	c.mu.Lock()
	defer c.mu.Unlock()
	for file := range c.channels {
		file.Close()
	}
	for addr := range c.mappings {
		c.unmap(addr)
	}
	if c.fd < 0 {
		return nil
	}
	return os.NewSyscallError("close", unix.Close(c.fd))
}
