package verbs

import (
	"encoding/binary"
	"fmt"
)

// RemoteBuffer describes memory of a peer.
//
// Its binary form has [RemoteBufferLen] bytes, big-endian: the format version,
// 1 (1 byte); zero (3); RKey (4); Addr (8); Length (8). Readers ignore the bytes
// that are zero.
type RemoteBuffer struct {
	_    struct{}
	Addr uint64
	// Length bounds the requests that are posted with the buffer. If it is 0,
	// only the peer checks them.
	Length uint64
	RKey   uint32
}

// RemoteBufferLen is the length of a RemoteBuffer's binary form.
const RemoteBufferLen = 24

const remoteBufferVersion = 1

// Slice returns length bytes at offset. If they are not all in the buffer, it
// returns the zero value, with which a post refuses to move data.
func (r RemoteBuffer) Slice(offset, length int) RemoteBuffer {
	if r == (RemoteBuffer{}) || offset < 0 || length <= 0 || r.Length != 0 && uint64(offset)+uint64(length) > r.Length {
		return RemoteBuffer{}
	}
	return RemoteBuffer{Addr: r.Addr + uint64(offset), Length: uint64(length), RKey: r.RKey}
}

// AppendBinary appends the binary form to b. It never fails.
func (r RemoteBuffer) AppendBinary(b []byte) ([]byte, error) {
	b = binary.BigEndian.AppendUint32(append(b, remoteBufferVersion, 0, 0, 0), r.RKey)
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(b, r.Addr), r.Length), nil
}

// MarshalBinary returns the binary form. It never fails.
func (r RemoteBuffer) MarshalBinary() ([]byte, error) { return r.AppendBinary(nil) }

// UnmarshalBinary reads the binary form.
func (r *RemoteBuffer) UnmarshalBinary(b []byte) error {
	if err := checkFormat(b, remoteBufferVersion, RemoteBufferLen); err != nil {
		return failed("decode RemoteBuffer", err)
	}
	*r = RemoteBuffer{RKey: binary.BigEndian.Uint32(b[4:]), Addr: binary.BigEndian.Uint64(b[8:]), Length: binary.BigEndian.Uint64(b[16:])}
	return nil
}

func checkFormat(b []byte, version byte, length int) error {
	if len(b) > 0 && b[0] != version {
		return fmt.Errorf("%w: the format version is %d, and this build reads version %d", ErrInvalid, b[0], version)
	}
	if len(b) != length {
		return fmt.Errorf("%w: it has %d bytes, not %d", ErrInvalid, len(b), length)
	}
	return nil
}
