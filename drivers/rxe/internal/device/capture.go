package device

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/internal/ownfd"
	"github.com/verbena/verbena/internal/pcap"
)

// capture writes a device's traffic to a file, a packet at a time, so that it is
// whole even if the process dies. A nil capture does nothing.
type capture struct {
	file   *os.File
	errors atomic.Uint64

	mu               sync.Mutex // guards what follows; it is taken after a lane's lock
	datagram, record []byte
	sources          map[netip.AddrPort]bool // the device's own
}

func (c *capture) create(path string) (err error) {
	if c == nil {
		return nil
	}
	c.sources = map[netip.AddrPort]bool{}
	// All the processes of a job have the same options, and each needs a file of its own.
	c.file, err = claim(path)
	for n := 1; errors.Is(err, errClaimed); n++ {
		c.file, err = claim(fmt.Sprint(path, ".", n))
	}
	if err != nil {
		return fmt.Errorf("pcap: %w", err)
	}
	if _, err = c.file.Write(pcap.AppendHeader(nil)); err != nil {
		c.close()
		return fmt.Errorf("pcap: %w", err)
	}
	return nil
}

var errClaimed = errors.New("another device writes to the file")

// claim opens and empties a file, unless another device has it.
func claim(path string) (*os.File, error) {
	// The traffic holds keys and the application's data.
	file, err := ownfd.Lasting(func() (*os.File, error) { return os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600) })
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	switch {
	case err != nil, !info.Mode().IsRegular():
	case lockedByAnother(file):
		err = errClaimed
	default:
		err = file.Truncate(0)
	}
	if err != nil {
		_ = file.Close() // nothing was written
		return nil, err
	}
	return file, nil
}

// write records a packet that the device sends to itself only as it leaves.
func (c *capture) write(e *wire.Envelope, packet []byte, leaves bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if leaves {
		c.sources[e.From] = true
	} else if c.sources[e.From] {
		return
	}
	c.datagram = e.AppendDatagram(c.datagram[:0], packet)
	c.record = pcap.AppendPacket(c.record[:0], time.Now(), c.datagram)
	if _, err := c.file.Write(c.record); err != nil {
		c.errors.Add(1)
	}
}

func (c *capture) close() {
	if c != nil {
		_ = c.file.Close() // every write was checked
	}
}
