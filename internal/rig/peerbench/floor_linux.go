package main

import (
	"errors"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// bareUDP times a ping-pong of nothing but the system calls that RoCE v2 needs:
// sendto on an unconnected socket, and a read that is tried until it succeeds. It
// returns half a round trip in microseconds, which no transport can beat.
func (b *bench) bareUDP(p probe) (float64, error) {
	var fds [2]int
	var addrs [2]unix.Sockaddr
	for i := range fds {
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return 0, err
		}
		defer unix.Close(fd)
		err = errors.Join(unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_MTU_DISCOVER, unix.IP_PMTUDISC_DO),
			unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
		if err != nil {
			return 0, err
		}
		addrs[i], err = unix.Getsockname(fd)
		if err != nil {
			return 0, err
		}
		fds[i] = fd
	}
	var took [2]time.Duration
	ended := make(chan error, len(fds))
	for i, fd := range fds {
		go func() {
			runtime.LockOSThread() // and never unlocked, so the pinned thread ends here
			var cpus unix.CPUSet
			cpus.Set(b.cpus[i])
			err := unix.SchedSetaffinity(0, &cpus)
			if err == nil {
				took[i], err = bounce(fd, addrs[1-i].(*unix.SockaddrInet4), i == 0, p)
			}
			ended <- err
		}()
	}
	err := errors.Join(<-ended, <-ended)
	return took[0].Seconds() * 1e6 / float64(2*p.count), err
}

func bounce(fd int, to *unix.SockaddrInet4, first bool, p probe) (time.Duration, error) {
	const headers, giveUp = 16, 1 << 24 // BTH and ICRC; reads
	packet := make([]byte, headers+p.size)
	name := unix.RawSockaddrInet4{Family: unix.AF_INET, Addr: to.Addr}
	*(*[2]byte)(unsafe.Pointer(&name.Port)) = [2]byte{byte(to.Port >> 8), byte(to.Port)} // in network order
	var start time.Time
	for turn := -2 * (p.count / 10); turn < 2*p.count; turn++ {
		if turn == 0 {
			start = time.Now()
		}
		call := uintptr(unix.SYS_RECVFROM)
		addr, addrLen := (*unix.RawSockaddrInet4)(nil), uintptr(0)
		if (turn%2 == 0) == first {
			call = unix.SYS_SENDTO
			addr, addrLen = &name, unix.SizeofSockaddrInet4
		}
		errno := unix.EAGAIN
		for tries := 0; errno == unix.EAGAIN && tries < giveUp; tries++ {
			_, _, errno = unix.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(&packet[0])), uintptr(len(packet)), 0, uintptr(unsafe.Pointer(addr)), addrLen)
		}
		if errno != 0 {
			return 0, errno
		}
	}
	return time.Since(start), nil
}
