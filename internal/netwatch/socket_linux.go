package netwatch

import (
	"encoding/binary"
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/kernel/ethtool"
	"github.com/verbena/verbena/internal/ownfd"
)

const (
	// The kernel fills a dump's datagrams up to 32 KiB.
	bufferLen = 32 << 10
	// dumpTimeout bounds the wait for an emulator that takes a request and never answers.
	dumpTimeout = 5 * time.Second
)

// socket is an rtnetlink socket, and the links as it has heard of them. It both
// lists and listens, so all that it tells is of one network namespace.
type socket struct {
	file *os.File
	conn syscall.RawConn

	// Only the caller of next uses these.
	buffer []byte
	table  table
	stale  bool // the table may have missed a change
}

func openSocket() (*socket, []Link, error) {
	fd, err := ownfd.Keep(unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_ROUTE))
	if err != nil {
		return nil, nil, err
	}
	const groups = unix.RTMGRP_LINK | unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR
	bindErr := unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: groups})
	s := &socket{file: os.NewFile(uintptr(fd), "rtnetlink"), buffer: make([]byte, bufferLen), stale: true}
	s.conn, err = s.file.SyscallConn()
	if err := errors.Join(bindErr, err); err != nil {
		s.close()
		return nil, nil, err
	}
	links, err := s.next()
	if err != nil {
		s.close()
		return nil, nil, err
	}
	return s, links, nil
}

func (s *socket) close() { _ = s.file.Close() } // it holds nothing that could be lost

func (s *socket) speed(name string) (speed int) {
	_ = s.conn.Control(func(fd uintptr) { speed = ethtool.Speed(int(fd), name) }) // fails once closed
	return speed
}

// next waits for a change, and returns the links after it. Changes are taken one
// by one, so that a link that goes down and up at once is seen to.
func (s *socket) next() ([]Link, error) {
	if !s.stale {
		messages, err := s.receive()
		if err != nil {
			return nil, err
		}
		for i := range messages {
			s.table.apply(&messages[i])
		}
		if len(messages) > 0 {
			return s.table.links(s), nil
		}
	}
	s.stale = false
	s.table = table{}
	if err := s.file.SetReadDeadline(time.Now().Add(dumpTimeout)); err != nil {
		return nil, err
	}
	if err := s.dump(unix.RTM_GETLINK, unix.SizeofIfInfomsg); err != nil {
		return nil, err
	}
	if err := s.dump(unix.RTM_GETADDR, unix.SizeofIfAddrmsg); err != nil {
		return nil, err
	}
	return s.table.links(s), s.file.SetReadDeadline(time.Time{})
}

// dump adds all objects of a kind to the table.
func (s *socket) dump(kind uint16, bodyLen int) error {
	request := make([]byte, unix.SizeofNlMsghdr+bodyLen)
	binary.NativeEndian.PutUint32(request, uint32(len(request)))
	binary.NativeEndian.PutUint16(request[4:], kind)
	binary.NativeEndian.PutUint16(request[6:], unix.NLM_F_REQUEST|unix.NLM_F_DUMP)
	var sendErr error
	err := s.conn.Control(func(fd uintptr) {
		sendErr = unix.Sendto(int(fd), request, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK})
	})
	// With ENOBUFS the dump has begun, and goes on as the socket is read.
	if err != nil || sendErr != nil && !errors.Is(sendErr, unix.ENOBUFS) {
		return errors.Join(err, sendErr)
	}
	for {
		messages, err := s.receive()
		if err != nil {
			return err
		}
		for i, m := range messages {
			// A change among the parts of a dump may be newer or older than they.
			if m.Header.Flags&unix.NLM_F_MULTI == 0 || m.Header.Flags&unix.NLM_F_DUMP_INTR != 0 {
				s.stale = true
			}
			switch m.Header.Type {
			case unix.NLMSG_DONE:
				return nil
			case unix.NLMSG_ERROR:
				if err := errorIn(m.Data); !errors.Is(err, unix.ENOBUFS) {
					return err
				}
			default:
				s.table.apply(&messages[i])
			}
		}
	}
}

func errorIn(body []byte) error {
	if len(body) < 4 {
		return unix.EBADMSG
	}
	return unix.Errno(-int32(binary.NativeEndian.Uint32(body)))
}

// receive returns the messages of the next datagram. If any were lost, it
// returns none and marks the table as stale.
func (s *socket) receive() ([]syscall.NetlinkMessage, error) {
	n, err := s.file.Read(s.buffer)
	if errors.Is(err, unix.ENOBUFS) {
		s.stale = true
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return syscall.ParseNetlinkMessage(s.buffer[:n])
}
