package main

import (
	"bytes"
	"context"
	"io"
	"net"
	"time"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/rsocket"
)

// In rstream -T v the client sends first, and the server as much back: 16 bytes,
// and then $COUNT transfers of $SIZE bytes. The bytes of each direction
// count up from 0, across all transfers.

// The keepalive is short, so that its probes are among the traffic.
var streamConfig = rsocket.Config{KeepAlive: 5 * time.Millisecond}

func rstream(conn net.Conn, client bool) {
	var sent, received byte
	next := func(counter *byte, size int) []byte {
		b := make([]byte, size)
		for i := range b {
			b[i] = *counter
			*counter++
		}
		return b
	}
	send := func(count, size int) {
		for range count {
			must(conn.Write(next(&sent, size)))
		}
	}
	receive := func(count, size int) {
		for buf := make([]byte, size); count > 0; count-- {
			must(io.ReadFull(conn, buf))
			expect(bytes.Equal(buf, next(&received, size)), "wrong bytes, %d transfers from the end", count)
		}
	}
	first, second := receive, send
	if client {
		first, second = send, receive
	}
	for _, round := range [][2]int{{1, 16}, {setting("COUNT"), setting("SIZE")}} {
		first(round[0], round[1])
		second(round[0], round[1])
	}
	expect(len(must(io.ReadAll(conn))) == 0, "data after the last transfer")
	check(conn.Close())
}

func rstreamServer(ctx context.Context, address string) {
	ln := must(streamConfig.Listen(ctx, address))
	defer ln.Close()
	announceFor(ctx, "listening", address)
	rstream(must(ln.Accept()), false)
}

func rstreamClient(ctx context.Context, address string) {
	conn := must(streamConfig.Dial(ctx, address))
	announceFor(ctx, "connected", address)
	rstream(conn, true)
}

func announceFor(ctx context.Context, what, address string) {
	dev := must(cm.OpenDevice(ctx, address))
	defer dev.Close()
	announce(what, dev.Context())
}
