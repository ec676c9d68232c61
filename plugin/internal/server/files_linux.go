package server

import (
	"context"
	"fmt"
	"net"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/plugin/internal/protocol"
)

// mailbox brings descriptors together with their call. Either may come first.
type mailbox struct {
	slots sync.Map // number → chan []int
}

func (m *mailbox) slot(number uint64) chan []int {
	slot, _ := m.slots.LoadOrStore(number, make(chan []int, 1))
	return slot.(chan []int)
}

// receive returns when the socket ends.
func (m *mailbox) receive(socket *net.UnixConn) {
	for {
		number, fds, err := protocol.ReceiveFiles(socket)
		if err != nil {
			return
		}
		select {
		case m.slot(number) <- fds:
		default:
			closeAll(fds) // the number was used twice
		}
	}
}

func (m *mailbox) take(ctx context.Context, number uint64) ([]int, error) {
	if number == 0 {
		return nil, nil
	}
	select {
	case fds := <-m.slot(number):
		m.slots.Delete(number)
		if len(fds) == 0 {
			return nil, fmt.Errorf("the plugin cannot receive a descriptor: %w", unix.EMFILE)
		}
		return fds, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func closeAll(fds []int) {
	for _, fd := range fds {
		_ = unix.Close(fd) // they were only lent
	}
}
