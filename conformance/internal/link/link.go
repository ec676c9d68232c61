// Package link carries requests and replies between the two hosts of a run, over
// TCP. Neither side trusts the other.
//
// A connection starts with [Greeting] from the client. Then each request and
// each reply is a frame: a kind (1 byte), a length (4 bytes, big-endian) and that
// many bytes. Kind 0 is data. Kind 1 is the text of an error, after which the
// server hangs up.
package link

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/verbena/verbena/conformance/internal/suite"
)

// Greeting names the protocol and its version.
const Greeting = "verbena-conform 1\n"

// DefaultPort is the TCP port of an address that names none.
const DefaultPort = "18530"

const (
	kindData  = 0
	kindError = 1

	headerLen = 5
	// maxHello bounds the first request, which anyone can send.
	maxHello = 4096
	maxError = 1024
)

// WithPort returns HOST or HOST:PORT as HOST:PORT.
func WithPort(address string) string {
	address = strings.TrimSpace(address)
	if _, _, err := net.SplitHostPort(address); err == nil {
		return address
	}
	return net.JoinHostPort(strings.Trim(address, "[]"), DefaultPort)
}

func writeFrame(w io.Writer, kind byte, body []byte) error {
	if len(body) > suite.MaxMessage {
		return fmt.Errorf("a message of %d bytes, and the limit is %d", len(body), suite.MaxMessage)
	}
	frame := append(make([]byte, 0, headerLen+len(body)), kind)
	frame = binary.BigEndian.AppendUint32(frame, uint32(len(body)))
	_, err := w.Write(append(frame, body...))
	return err
}

// readFrame returns the data of a frame, or its error. It returns io.EOF only
// between frames.
func readFrame(r io.Reader, limit uint32) ([]byte, error) {
	var header [headerLen]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, err
	}
	kind, length := header[0], binary.BigEndian.Uint32(header[1:])
	switch {
	case kind > kindError:
		return nil, fmt.Errorf("the other side does not speak %s", strings.TrimSpace(Greeting))
	case length > limit:
		return nil, fmt.Errorf("a message of %d bytes, and the limit is %d", length, limit)
	}
	// The buffer grows with what arrives, not with what is announced.
	var body bytes.Buffer
	if _, err := io.CopyN(&body, r, int64(length)); errors.Is(err, io.EOF) {
		return nil, io.ErrUnexpectedEOF
	} else if err != nil {
		return nil, err
	}
	if kind == kindError {
		return nil, fmt.Errorf("it says: %.*s", maxError, body.Bytes())
	}
	return body.Bytes(), nil
}
