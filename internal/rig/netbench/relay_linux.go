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
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
		return fmt.Errorf("attach to %s: %w", tunName, err)
	}
	r := &relay{Path: p, fd: fd, random: rand.New(rand.NewPCG(1, 0))}
	go func() { log.Fatal("relay: ", r.run()) }()
	return nil
}

type relay struct {
	Path
	fd           int
	random       *rand.Rand
	onTime, late []delayed // each by time
	spare        [][]byte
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
		if len(r.spare) == 0 {
			r.spare = append(r.spare, make([]byte, linkMTU))
		}
		buffer := r.spare[len(r.spare)-1]
		n, err := unix.Read(r.fd, buffer)
		if errors.Is(err, unix.EAGAIN) {
			break
		} else if err != nil {
			return err
		}
		isData := [4]byte(buffer[16:]) == receiverAddr.As4() // the IPv4 destination
		if isData && r.random.Float64() < r.Loss {
			continue
		}
		r.spare = r.spare[:len(r.spare)-1]
		line, delay := &r.onTime, r.RTT/2
		if isData && r.random.Float64() < r.Reordered {
			line = &r.late
			delay += reorderDelay
		}
		*line = append(*line, delayed{time.Now().Add(delay), buffer[:n]})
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
		r.spare = append(r.spare, next.packet[:linkMTU])
		*line = (*line)[1:]
	}
	return 0
}
