// Package pattern is a small protocol that the host and the guests both speak:
// a Get of a vendor class is answered with as many bytes as its modifier says. A Get
// of echoAttr is answered with its own data.
package pattern

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/verbena/verbena/mad"
)

const (
	class    = 0x31
	oui      = 0x025642
	attr     = 0xff01
	echoAttr = 0xff02
)

// Options allow for an emulated machine.
var Options = mad.Options{Timeout: 5 * time.Second, Attempts: 12}

func data(n uint32) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(uint32(i) * n % 251)
	}
	return b
}

// Serve answers until the port is closed.
func Serve(port *mad.Port) error {
	server, err := port.Bind(class, 1, mad.WithOUI(oui), mad.WithMethods(mad.MethodGet))
	if err == nil {
		server.Handle(attr, func(m *mad.MAD) { _ = server.Reply(m, 0, data(m.Modifier)) })
		server.Handle(echoAttr, func(m *mad.MAD) { _ = server.Reply(m, 0, m.Data) })
	}
	return err
}

// Sizes make one datagram, two, and many windows of them.
var Sizes = []uint32{216, 217, 50_000}

// Ask checks a server's answers.
func Ask(ctx context.Context, port *mad.Port, server mad.Target, sizes ...uint32) error {
	client, err := port.Bind(class, 1, mad.WithOUI(oui))
	if err != nil {
		return err
	}
	for _, size := range sizes {
		answer, err := client.Do(ctx, &mad.MAD{Peer: server, Method: mad.MethodGet, Attr: attr, Modifier: size})
		if err != nil {
			return err
		}
		if !bytes.Equal(answer.Data, data(size)) {
			return fmt.Errorf("the answer of %d bytes came as %v with %d bytes that differ", size, answer, len(answer.Data))
		}
	}
	return nil
}
