//go:build linux

// Package rdmacm serves /dev/infiniband/rdma_cm to the system's librdmacm, over the
// cm interface of a device. Its states, events and errnos are those of Linux's
// ucma.c and cma.c.
//
//	service := rdmacm.New(device, memory)
//	fd, err := service.Open()      // an event channel
//	err = service.Write(fd, command) // as librdmacm writes it
//
// The table takes all that it needs to know of an ID in one call, where librdmacm
// tells it step by step. So an ID's handle is replaced as it goes: one from Bind gives
// way to one from Listen or Resolve, and that to another if options were set since.
package rdmacm

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"syscall"

	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/libibverbs/eventq"
	"github.com/verbena/verbena/verbs"
)

// Device is the one device that IDs can be on.
type Device struct {
	Table *driver.Table
	// Context is only asked about ports.
	Context *verbs.Context
	// GUID is the node GUID by which librdmacm knows the device.
	GUID verbs.GUID
	// UDPPort is where the library sends unless a path names another; 0 for 4791.
	UDPPort uint16
	// Explain is told the cause of each event that reports an error. It may be nil.
	Explain func(error)
}

// Memory is that of the program, where commands have their responses and option values.
// Both calls fail with EFAULT for a bad address.
type Memory interface {
	Read(address uint64, to []byte) error
	Write(address uint64, from []byte) error
}

// Service has the event channels of a process. It is safe for concurrent use.
type Service struct {
	device Device
	memory Memory

	stopping context.Context
	stop     context.CancelFunc
	// busy counts the goroutines that will use the table though their ID may be gone.
	busy sync.WaitGroup

	mu       sync.Mutex // guards what follows, and all IDs and memberships
	channels map[int]*channel
	ids      numbered[id]
	groups   numbered[membership]
}

type channel = eventq.Queue[*event]

// New returns a service with no channel.
func New(device Device, memory Memory) *Service {
	s := &Service{device: device, memory: memory, channels: map[int]*channel{}}
	s.stopping, s.stop = context.WithCancel(context.Background())
	return s
}

// Open returns the descriptor of a new channel, which is readable while that has events.
func (s *Service) Open() (int, error) {
	c, err := eventq.New[*event]()
	if err != nil {
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closeChannel(c.FD()) // if the program has closed an earlier one unseen
	s.channels[c.FD()] = c
	return c.FD(), nil
}

// Close destroys a channel and its IDs. The caller closes the descriptor.
func (s *Service) Close(fd int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closeChannel(fd)
}

func (s *Service) closeChannel(fd int) {
	c := s.channels[fd]
	if c == nil {
		return
	}
	for i := range s.ids.all {
		if i.channel == c {
			s.destroy(i)
		}
	}
	delete(s.channels, fd)
	c.Close()
}

// Shutdown ends all connections, as the exit of a process does, and makes no more calls
// of the table. The program's threads may still run: they get no more events, and can
// destroy their IDs.
func (s *Service) Shutdown() {
	s.mu.Lock()
	s.stop()
	for i := range s.ids.all {
		s.detach(i)
	}
	s.mu.Unlock()
	s.busy.Wait()
}

// request is a command that is being run.
type request struct {
	channel *channel
	body    []byte
	room    int // for the response
}

var commands = map[uint32]func(*Service, request) error{
	cmdCreateID: decoded((*Service).createID), cmdDestroyID: decoded((*Service).destroyID),
	cmdMigrateID: decoded((*Service).migrateID), cmdSetOption: decoded((*Service).setOption),
	cmdBindIP: decoded((*Service).bindIP), cmdListen: decoded((*Service).listen),
	cmdResolveIP: decoded((*Service).resolveIP), cmdResolveRoute: decoded((*Service).resolveRoute),
	cmdQueryRoute: decoded((*Service).queryRoute), cmdInitQPAttr: decoded((*Service).initQPAttr),
	cmdConnect: decoded((*Service).connect), cmdAccept: decoded((*Service).accept),
	cmdReject: decoded((*Service).reject), cmdDisconnect: decoded((*Service).disconnect),
	cmdNotify: decoded((*Service).notify), cmdGetEvent: decoded((*Service).getEvent),
	cmdWriteEvent: decoded((*Service).writeEvent),
	cmdJoinIP:     decoded((*Service).join), cmdLeave: decoded((*Service).leave),
}

func decoded[T any](run func(*Service, request, *T) error) func(*Service, request) error {
	return func(s *Service, r request) error {
		cmd := new(T)
		if copy(bytesOf(cmd), r.body) < len(bytesOf(cmd)) {
			return syscall.EINVAL
		}
		return run(s, r, cmd)
	}
}

// Write runs a command. Its error is or wraps an errno. It never waits for an event:
// where there is none, and in no other case, the error is a bare EAGAIN.
func (s *Service) Write(fd int, command []byte) error {
	var h header
	n := copy(bytesOf(&h), command)
	if n < len(bytesOf(&h)) || int(h.In) > len(command)-n || h.Cmd > cmdWriteEvent {
		return syscall.EINVAL
	}
	run := commands[h.Cmd]
	if run == nil {
		return syscall.ENOSYS
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.channels[fd]
	if c == nil {
		return syscall.EBADF
	}
	return run(s, request{channel: c, body: command[n:][:h.In], room: int(h.Out)})
}

// respondWithNumber is for commands that have checked hasRoomForNumber.
func (s *Service) respondWithNumber(address uint64, number uint32) error {
	return s.memory.Write(address, bytesOf(&number))
}

func (r request) hasRoomForNumber() bool { return r.room >= 4 }

// fit cuts a response to the room that an older librdmacm has for it.
func (r request) fit(response []byte) []byte { return response[:min(len(response), r.room)] }

var errnos = []struct {
	err   error
	errno syscall.Errno
}{
	{driver.ErrAddrInUse, syscall.EADDRINUSE},
	{driver.ErrNoRoute, syscall.EADDRNOTAVAIL},
	{driver.ErrUnreachable, syscall.ETIMEDOUT},
	{context.DeadlineExceeded, syscall.ETIMEDOUT},
	{driver.ErrLimit, syscall.ENOMEM},
	{errors.ErrUnsupported, syscall.EOPNOTSUPP},
	{iface.ErrRemoved, syscall.ENXIO},
	{syscall.EACCES, syscall.EACCES},
	{syscall.EMFILE, syscall.EMFILE},
}

func errnoOf(err error) syscall.Errno {
	for _, known := range errnos {
		if errors.Is(err, known.err) {
			return known.errno
		}
	}
	return syscall.EINVAL
}

// withErrno turns an error of the table into one of a command.
func withErrno(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("rdma_cm: %w (%w)", errnoOf(err), err)
}

// numbered gives objects small numbers, since librdmacm keeps its IDs in an array.
type numbered[T any] struct {
	objects []*T
	free    []uint32
}

func (n *numbered[T]) add(object *T) uint32 {
	last := len(n.free) - 1
	if last < 0 {
		n.objects = append(n.objects, object)
		return uint32(len(n.objects) - 1)
	}
	number := n.free[last]
	n.free = n.free[:last]
	n.objects[number] = object
	return number
}

func (n *numbered[T]) get(number uint32) *T {
	if int64(number) >= int64(len(n.objects)) {
		return nil
	}
	return n.objects[number]
}

func (n *numbered[T]) remove(number uint32) {
	n.objects[number] = nil
	n.free = append(n.free, number)
}

// all allows the loop to remove objects.
func (n *numbered[T]) all(yield func(*T) bool) {
	for _, object := range n.objects {
		if object != nil && !yield(object) {
			return
		}
	}
}
