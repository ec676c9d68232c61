package pingpong

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"

	"github.com/verbena/verbena/verbs"
)

// An address crosses the TCP connection as "LID:QPN:PSN:GID" in 4, 6, 6 and 32
// hexadecimal digits, and a NUL. That has no room for a UDP port, so a device
// that is not on 4791, which the C tools cannot reach anyway, puts its port in
// the place of the LID and a slash after it.
const addressLen = 4 + 1 + 6 + 1 + 6 + 1 + 32 + 1

var addressForm = regexp.MustCompile(`^([[:xdigit:]]{4})([:/])([[:xdigit:]]{6}):([[:xdigit:]]{6}):([[:xdigit:]]{32})\x00$`)

// done is the client's last word.
const done = "done\x00"

func appendAddress(b []byte, e verbs.Endpoint) []byte {
	first, mark := e.LID, ':'
	if e.UDPPort != 0 {
		first, mark = e.UDPPort, '/'
	}
	return fmt.Appendf(b, "%04x%c%06x:%06x:%x\x00", first, mark, e.QPN, e.PSN, e.GID[:])
}

func parseAddress(b []byte) (verbs.Endpoint, error) {
	m := addressForm.FindSubmatch(b)
	if m == nil {
		return verbs.Endpoint{}, fmt.Errorf("the peer sent %q, which is not a pingpong's address", b)
	}
	// The pattern has let only digits that fit through.
	number := func(digits []byte) uint32 {
		n, _ := strconv.ParseUint(string(digits), 16, 32)
		return uint32(n)
	}
	e := verbs.Endpoint{QPN: number(m[3]), PSN: number(m[4])}
	if m[2][0] == '/' {
		e.UDPPort = uint16(number(m[1]))
	} else {
		e.LID = uint16(number(m[1]))
	}
	_, err := hex.Decode(e.GID[:], m[5])
	return e, err
}

// writeAddresses sends the endpoints, padded with empty ones to count.
func writeAddresses(w io.Writer, endpoints []verbs.Endpoint, count int) error {
	padded := make([]verbs.Endpoint, count)
	copy(padded, endpoints)
	var b []byte
	for _, e := range padded {
		b = appendAddress(b, e)
	}
	_, err := w.Write(b)
	return err
}

// readAddresses reads count addresses, of which the first used must name a QP.
func readAddresses(r io.Reader, used, count int) ([]verbs.Endpoint, error) {
	endpoints := make([]verbs.Endpoint, count)
	for i := range endpoints {
		var b [addressLen]byte
		_, err := io.ReadFull(r, b[:])
		if err != nil {
			return nil, fmt.Errorf("reading the peer's address (is it the same type of pingpong?): %w", err)
		}
		if endpoints[i], err = parseAddress(b[:]); err != nil {
			return nil, err
		}
		if inUse := endpoints[i].QPN != 0; inUse != (i < used) {
			return nil, errors.New("the two ends have different numbers of queue pairs")
		}
	}
	return endpoints[:used], nil
}
