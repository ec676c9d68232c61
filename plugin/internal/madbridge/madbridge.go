// Package madbridge carries management datagrams between a plugin and its host.
// They travel in batches, as control calls.
package madbridge

import (
	"context"
	"fmt"
	"slices"

	"github.com/verbena/verbena/mad/driver"
	"github.com/verbena/verbena/plugin/bridge"
	"github.com/verbena/verbena/plugin/internal/derive"
	"github.com/verbena/verbena/plugin/internal/object"
)

func init() { bridge.Register(driver.Def, proxy, stub) }

const (
	kindBinding = "mad.Bind" // as package derive names it
	// maxBatch packets fit one call.
	maxBatch = 1024
)

var derived = object.Derive(driver.Def, derive.Rules{
	ByHand:   []string{"Send", "Recv"},
	Takes:    map[string][]string{kindBinding: {"Unbind"}},
	Destroys: []string{"Unbind"},
})

var (
	send = object.On[[]packet, int](kindBinding, "Send")
	recv = object.On[int, []packet](kindBinding, "Recv")
)

// packet hides the array of a Packet, which JSON would spell as 256 numbers.
type packet struct {
	driver.Packet
	Data []byte
}

func encode(packets []driver.Packet) []packet {
	encoded := make([]packet, len(packets))
	for i := range packets {
		encoded[i] = packet{packets[i], packets[i].Data[:]}
		clear(encoded[i].Packet.Data[:])
	}
	return encoded
}

func decode(into []driver.Packet, encoded []packet) {
	for i, p := range encoded {
		into[i] = p.Packet
		copy(into[i].Data[:], p.Data)
	}
}

func proxy(c *bridge.Client) (*driver.Table, error) {
	t := derived.Proxy(c)
	t.Send = func(h any, packets []driver.Packet) (sent int, err error) {
		for batch := range slices.Chunk(packets, maxBatch) {
			n, err := send.Call(c, h, encode(batch))
			if n < 0 || n > len(batch) || (n == len(batch)) != (err == nil) {
				return sent, c.Break(fmt.Errorf("it sent %d packets of %d", n, len(batch)))
			}
			sent += n
			if err != nil {
				return sent, err
			}
		}
		return sent, nil
	}
	t.Recv = func(ctx context.Context, h any, packets []driver.Packet) (int, error) {
		got, err := recv.Wait(ctx, c, h, len(packets))
		if len(got) > len(packets) {
			return 0, c.Break(fmt.Errorf("it received %d packets into room for %d", len(got), len(packets)))
		}
		decode(packets, got)
		return len(got), err
	}
	return t, nil
}

func stub(s *bridge.Server, t *driver.Table) error {
	derived.Stub(s, t)
	send.Serve(s, func(c object.Call, encoded []packet) (int, error) {
		packets := make([]driver.Packet, len(encoded))
		decode(packets, encoded)
		return t.Send(c.Object, packets)
	})
	recv.Serve(s, func(c object.Call, room int) ([]packet, error) {
		packets := make([]driver.Packet, min(max(room, 0), maxBatch))
		n, err := t.Recv(c.Context, c.Object, packets)
		return encode(packets[:n]), err
	})
	return nil
}
