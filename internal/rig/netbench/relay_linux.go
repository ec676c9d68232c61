package main

import (
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/rig/worker"
)

// Relay is a worker that takes packets from the router's tun interface, and gives them
// back later or never. It does netem's job, which many kernels are built without.
type Relay struct{}

// Start attaches to the interface.
func (Relay) Start(p Path, _ *worker.None) error {
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open /dev/net/tun: %w", err)
	}
	request, err := unix.NewIfreq(tunName)
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI | unix.IFF_VNET_HDR)
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
		return fmt.Errorf("attach to %s: %w", tunName, err)
	}
	// Where single packets need no fate of their own, batches pass whole. Otherwise the
	// relay, which pays for each packet, would be the narrowest link on a fast path.
	if p.Loss == 0 && p.Reordered == 0 {
		const offloads = unix.TUN_F_CSUM | unix.TUN_F_TSO4 | unix.TUN_F_USO4 | unix.TUN_F_USO6
		_ = unix.IoctlSetInt(fd, unix.TUNSETOFFLOAD, offloads) // before Linux 6.2 it only goes slower
	}
	r := &relay{Path: p, fd: fd, random: rand.New(rand.NewPCG(1, 0))}
	go func() { log.Fatal("relay: ", r.run()) }()
	return nil
}

// virtioHeaderLen bytes before each packet say how to cut it, if it is a batch.
const virtioHeaderLen = 10

type relay struct {
	Path
	fd           int
	random       *rand.Rand
	onTime, late []delayed // each by time
	spare        [][]byte
	buffer       [virtioHeaderLen + 1<<16]byte
}

type delayed struct {
	until  time.Time
	packet []byte
}

// run waits in ppoll, since Go's timers are too coarse for delays below a millisecond.
func (r *relay) run() error {
	runtime.LockOSThread()
	for {
		if err := r.receive(); err != nil {
			return err
		}
		wait := unix.NsecToTimespec(int64(min(r.send(&r.onTime), r.send(&r.late))))
		_, err := unix.Ppoll([]unix.PollFd{{Fd: int32(r.fd), Events: unix.POLLIN}}, &wait, nil)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// batch bounds how many packets are read, or written, in a row.
const batch = 64

func (r *relay) receive() error {
	for range batch {
		n, err := unix.Read(r.fd, r.buffer[:])
		if errors.Is(err, unix.EAGAIN) {
			break
		} else if err != nil {
			return err
		}
		isData := [4]byte(r.buffer[virtioHeaderLen+16:]) == receiverAddr.As4() // the IPv4 destination
		if isData && r.random.Float64() < r.Loss {
			continue
		}
		var packet []byte
		if last := len(r.spare) - 1; last >= 0 {
			packet = r.spare[last]
			r.spare = r.spare[:last]
		}
		line, delay := &r.onTime, r.RTT/2
		if isData && r.random.Float64() < r.Reordered {
			line = &r.late
			delay += reorderDelay
		}
		*line = append(*line, delayed{time.Now().Add(delay), append(packet, r.buffer[:n]...)})
	}
	return nil
}

// send writes the packets that are due, and returns the time until the next is.
func (r *relay) send(line *[]delayed) time.Duration {
	now := time.Now()
	for range batch {
		if len(*line) == 0 {
			return time.Second
		}
		next := (*line)[0]
		if next.until.After(now) {
			return next.until.Sub(now)
		}
		_, _ = unix.Write(r.fd, next.packet) // a packet that the kernel refuses is lost
		r.spare = append(r.spare, next.packet[:0])
		*line = (*line)[1:]
	}
	return 0
}
