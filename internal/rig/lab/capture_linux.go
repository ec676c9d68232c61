package lab

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const snapLength = 1 << 16

// A Capture records the Ethernet frames to and from a guest.
type Capture struct {
	path     string
	stopping atomic.Bool
	finish   func() error
}

// Capture starts recording the guest's traffic. What a guest sends to itself
// never reaches the wire.
func (g *Guest) Capture(t testing.TB) *Capture {
	t.Helper()
	fd, err := openTap(tapOf(g.number))
	if err != nil {
		t.Fatal("capture: ", err)
	}
	c := &Capture{path: filepath.Join(t.TempDir(), "guest.pcap")}
	result := make(chan error, 1)
	go func() {
		defer unix.Close(fd)
		result <- c.record(fd)
	}()
	c.finish = sync.OnceValue(func() error {
		c.stopping.Store(true)
		return <-result
	})
	t.Cleanup(func() { _ = c.finish() }) // an error matters only to a caller of Stop
	return c
}

// Stop ends the recording and returns the path of a pcap file, which lasts as
// long as the test. It fails the test if a frame was missed.
func (c *Capture) Stop(t testing.TB) string {
	t.Helper()
	if err := c.finish(); err != nil {
		t.Fatal("capture: ", err)
	}
	return c.path
}

func openTap(name string) (int, error) {
	tap, err := net.InterfaceByName(name)
	if err != nil {
		return 0, err
	}
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, os.NewSyscallError("socket", err)
	}
	// Only the machine's real root may do this; others make do with the default.
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 64<<20)
	all := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	if err := unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: all, Ifindex: tap.Index}); err != nil {
		return 0, errors.Join(os.NewSyscallError("bind", err), unix.Close(fd))
	}
	return fd, nil
}

func (c *Capture) record(fd int) error {
	// Magic, version 2.4, two unused fields, the snap length, and Ethernet.
	pcap := appendWords(nil, 0xa1b2c3d4, 4<<16|2, 0, 0, snapLength, 1)
	frame := make([]byte, snapLength)
	for {
		last := c.stopping.Load() // read first: what came before Stop is then in the queue
		n, _, err := unix.Recvfrom(fd, frame, unix.MSG_DONTWAIT)
		if err == nil {
			now := time.Now()
			pcap = appendWords(pcap, uint32(now.Unix()), uint32(now.Nanosecond()/1000), uint32(n), uint32(n))
			pcap = append(pcap, frame[:n]...)
			continue
		}
		if !errors.Is(err, unix.EAGAIN) {
			return os.NewSyscallError("recvfrom", err)
		}
		if last {
			break
		}
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 20) // recvfrom reports errors
	}
	stats, err := unix.GetsockoptTpacketStats(fd, unix.SOL_PACKET, unix.PACKET_STATISTICS)
	if err != nil {
		return os.NewSyscallError("getsockopt", err)
	}
	if stats.Drops > 0 {
		return fmt.Errorf("missed %d frames", stats.Drops)
	}
	return os.WriteFile(c.path, pcap, 0o644)
}

func appendWords(b []byte, words ...uint32) []byte {
	for _, w := range words {
		b = binary.LittleEndian.AppendUint32(b, w)
	}
	return b
}
