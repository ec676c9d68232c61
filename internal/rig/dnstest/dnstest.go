// Package dnstest gives a test names of its own, which resolve without a packet.
//
//	dnstest.Serve(t, dnstest.Names{"node.test": {"127.0.0.2", "::1"}})
package dnstest

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

// Names has the addresses of each name.
type Names map[string][]string

// Serve replaces net.DefaultResolver until the test ends. So the test must not be parallel.
func Serve(t testing.TB, names Names) {
	before := net.DefaultResolver
	t.Cleanup(func() { net.DefaultResolver = before })
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go names.answer(server)
		return client, nil
	}}
}

// answer serves one query. On a stream, each message follows its length. The
// resolver reports whatever goes wrong.
func (names Names) answer(conn net.Conn) {
	defer conn.Close()
	var length uint16
	if binary.Read(conn, binary.BigEndian, &length) != nil {
		return
	}
	query := make([]byte, length)
	var m dnsmessage.Message
	if _, err := io.ReadFull(conn, query); err != nil || m.Unpack(query) != nil || len(m.Questions) != 1 {
		return
	}
	m.Response = true
	m.Authoritative = true
	m.Answers = names.records(m.Questions[0])
	if reply, err := m.Pack(); err == nil {
		_, _ = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...))
	}
}

func (names Names) records(q dnsmessage.Question) (records []dnsmessage.Resource) {
	header := dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}
	for _, text := range names[strings.TrimSuffix(q.Name.String(), ".")] {
		switch addr := netip.MustParseAddr(text); {
		case addr.Is4() && q.Type == dnsmessage.TypeA:
			records = append(records, dnsmessage.Resource{Header: header, Body: &dnsmessage.AResource{A: addr.As4()}})
		case addr.Is6() && q.Type == dnsmessage.TypeAAAA:
			records = append(records, dnsmessage.Resource{Header: header, Body: &dnsmessage.AAAAResource{AAAA: addr.As16()}})
		}
	}
	return records
}
