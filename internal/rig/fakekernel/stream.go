//go:build linux && (amd64 || arm64)

package fakekernel

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

// stream is a completion channel or a context's asynchronous events: a pipe,
// whose other end the program has.
type stream struct {
	pipe int
	id   fileID
	sent []record // the newest are still in the pipe
}

type record struct {
	bytes []byte
	owner *Object
}

func newStream(c caller) (s *stream, theirFD int, err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, 0, err
	}
	theirFD, err = c.give(ends[0])
	if err = errors.Join(err, unix.SetNonblock(ends[1], true)); err != nil {
		return nil, 0, errors.Join(err, unix.Close(ends[1]))
	}
	return &stream{pipe: ends[1], id: identify(ends[1])}, theirFD, nil
}

// send drops the record if the program has closed its end, or has left a
// pipeful (4096 asynchronous events) unread.
func (s *stream) send(b []byte, owner *Object) {
	if _, err := unix.Write(s.pipe, b); err == nil {
		s.sent = append(s.sent, record{b, owner})
	}
}

// withdraw takes back the unread events of an object, as its destruction must,
// and returns how many of them the program has read.
func (s *stream) withdraw(o *Object) (read uint32) {
	if s == nil || !slices.ContainsFunc(s.sent, func(r record) bool { return r.owner == o }) {
		return 0
	}
	reader, err := reopen(s.pipe, unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		o.Context.kernel.t.Errorf("fakekernel: withdrawing events: %v", err)
		return 0
	}
	defer unix.Close(reader) //nolint:errcheck // only read
	size := len(s.sent[0].bytes)
	n, _ := unix.Read(reader, make([]byte, len(s.sent)*size))
	split := len(s.sent) - max(n, 0)/size
	unread := slices.Clone(s.sent[split:])
	s.sent = slices.DeleteFunc(s.sent[:split], func(r record) bool { return r.owner == o })
	read = uint32(split - len(s.sent))
	for _, r := range unread {
		if r.owner != o {
			s.send(r.bytes, r.owner)
		}
	}
	return read
}

// unheard reports whether the program has closed its end.
func (s *stream) unheard() bool {
	fds := []unix.PollFd{{Fd: int32(s.pipe)}}
	n, _ := unix.Poll(fds, 0)
	return n > 0 && fds[0].Revents&unix.POLLERR != 0
}

func (s *stream) close() {
	_ = unix.Close(s.pipe)
	s.pipe, s.sent = -1, nil
}
