package device

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/internal/pcap"
)

// capture writes a device's traffic to a file, a packet at a time, so that it is
// whole even if the process dies. A nil capture does nothing.
type capture struct {
	file   *os.File
	errors atomic.Uint64

	mu               sync.Mutex // guards what follows; it is taken after a lane's lock
	datagram, record []byte
}

func (c *capture) create(path string) (err error) {
	if c == nil {
		return nil
	}
	// The traffic holds keys and the application's data.
	if c.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600); err != nil {
		return fmt.Errorf("pcap: %w", err)
	}
	if _, err = c.file.Write(pcap.AppendHeader(nil)); err != nil {
		c.close()
		return fmt.Errorf("pcap: %w", err)
	}
	return nil
}

func (c *capture) write(e *wire.Envelope, packet []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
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
