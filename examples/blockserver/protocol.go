package main

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/verbena/verbena/verbs"
)

const (
	blockSize = 1 << 20
	// greeting starts the private data of a connection request.
	greeting = "blockserver 1"
)

// A client has one request in flight. The reply is a send with no payload, whose
// immediate data is the status.
type request struct {
	op     uint32
	block  uint32
	buffer verbs.RemoteBuffer // the client's
}

const requestLen = 8 + verbs.RemoteBufferLen

const (
	opRead  = 1
	opWrite = 2
)

const (
	statusOK      = 0
	statusRefused = 1
)

var errRefused = errors.New("the server has no such block")

func (r request) encode(b []byte) {
	binary.BigEndian.PutUint32(b, r.op)
	binary.BigEndian.PutUint32(b[4:], r.block)
	_, _ = r.buffer.AppendBinary(b[:8]) // never fails, and b has room
}

func decodeRequest(b []byte) (r request, err error) {
	if len(b) != requestLen {
		return r, fmt.Errorf("a request of %d bytes, not %d", len(b), requestLen)
	}
	r.op, r.block = binary.BigEndian.Uint32(b), binary.BigEndian.Uint32(b[4:])
	if err := r.buffer.UnmarshalBinary(b[8:]); err != nil {
		return r, err
	}
	if r.op != opRead && r.op != opWrite || r.buffer.Length != blockSize {
		return r, fmt.Errorf("operation %d on a buffer of %d bytes", r.op, r.buffer.Length)
	}
	return r, nil
}
