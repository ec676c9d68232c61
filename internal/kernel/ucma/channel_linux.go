package ucma

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/ownfd"
)

const node = "/dev/infiniband/rdma_cm"

// channel is a descriptor of rdma_cm. Commands are written to it, and it polls
// readable while it has events.
type channel struct {
	file *os.File
	fd   int
}

func openChannel() (*channel, error) {
	fd, err := ownfd.Keep(unix.Open(node, unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0))
	switch {
	case errors.Is(err, unix.ENOENT):
		return nil, fmt.Errorf("open %s: %w; run `modprobe rdma_ucm`, and pass the node to a container", node, err)
	case err != nil:
		return nil, fmt.Errorf("open %s: %w", node, err)
	}
	return &channel{os.NewFile(uintptr(fd), node), fd}, nil
}

// close destroys the channel's IDs. The kernel reports no error for that.
func (c *channel) close() { _ = c.file.Close() }

// bytesOf views a struct of the ABI, which has no pointers and no padding.
func bytesOf[T any](v *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }

// send writes a command that has no response.
func send[In any](c *channel, cmd uint32, in *In) error { return c.write(cmd, bytesOf(in), 0) }

// call writes a command whose field address is to point at out.
func call[In, Out any](c *channel, cmd uint32, in *In, address *uint64, out *Out) error {
	// The kernel gets the address as a number, so out must neither move nor go.
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(out)
	*address = uint64(uintptr(unsafe.Pointer(out)))
	return c.write(cmd, bytesOf(in), int(unsafe.Sizeof(*out)))
}

func (c *channel) write(cmd uint32, in []byte, outLen int) error {
	message := slices.Concat(bytesOf(&cmdHdr{Cmd: cmd, In: uint16(len(in)), Out: uint16(outLen)}), in)
	for {
		if _, err := unix.Write(c.fd, message); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// adopt moves an ID and its events here from another channel, which need not be
// one that this thread may write to.
func (c *channel) adopt(num uint32, from *channel) error {
	in := migrateID{ID: num, FD: uint32(from.fd)}
	return call(c, cmdMigrateID, &in, &in.Response, new(uint32))
}

// wait returns when the channel may have an event, was closed, or ctx or stop
// has ended.
func (c *channel) wait(ctx context.Context, stop <-chan struct{}) error {
	raw, err := c.file.SyscallConn()
	if err != nil {
		return err
	}
	// Of an open file, setting a deadline fails only if it cannot be polled.
	if err := c.file.SetReadDeadline(time.Time{}); errors.Is(err, os.ErrNoDeadline) {
		return fmt.Errorf("poll %s: %w", node, err)
	}
	finished, watched := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(watched)
		select {
		case <-finished:
			return
		case <-ctx.Done():
		case <-stop:
		}
		_ = c.file.SetReadDeadline(time.Unix(1, 0)) // a closed file has woken its reader already
	}()
	// The caller looks for itself at each reason why this may end.
	_ = raw.Read(func(fd uintptr) bool {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		return n > 0 || err != nil
	})
	close(finished)
	<-watched
	return ctx.Err()
}
