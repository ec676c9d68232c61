package protocol

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

const (
	// SocketFD is where a plugin inherits the socket for descriptors. They travel
	// only from the host to the plugin, which ends when the socket does.
	SocketFD = 3
	// MaxFiles is the most descriptors that one call carries.
	MaxFiles = 16
)

// Socket takes over a Unix socket.
func Socket(fd int) (*net.UnixConn, error) {
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, errors.Join(fmt.Errorf("descriptor %d is no Unix socket", fd), conn.Close())
	}
	return socket, nil
}

// SendFiles sends descriptors under a number.
func SendFiles(socket *net.UnixConn, number uint64, fds []int) error {
	if len(fds) > MaxFiles {
		return fmt.Errorf("%d descriptors in one call, and the limit is %d", len(fds), MaxFiles)
	}
	_, _, err := socket.WriteMsgUnix(binary.LittleEndian.AppendUint64(nil, number), unix.UnixRights(fds...), nil)
	return err
}

// ReceiveFiles receives what [SendFiles] sent. A process that is out of
// descriptors gets fewer.
func ReceiveFiles(socket *net.UnixConn) (number uint64, fds []int, err error) {
	var data [8]byte
	control := make([]byte, unix.CmsgSpace(4*MaxFiles))
	n, controlLen, _, _, err := socket.ReadMsgUnix(data[:], control)
	if err != nil {
		return 0, nil, err
	}
	if n != len(data) {
		return 0, nil, io.ErrUnexpectedEOF
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlLen])
	if err == nil && len(messages) > 0 {
		fds, err = unix.ParseUnixRights(&messages[0])
	}
	return binary.LittleEndian.Uint64(data[:]), fds, err
}
