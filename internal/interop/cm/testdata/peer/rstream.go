package main

import (
	"bytes"
	"context"
	"io"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/rsocket"
)

// In rstream -T v the client sends first, and the server as much back: 16 bytes,
// and then $COUNT transfers of $SIZE bytes. All bytes of a side's n-th transfer
// are n.

// The keepalive is short, so that its probes are among the traffic.
var streamConfig = rsocket.Config{KeepAlive: 5 * time.Millisecond}

func rstream(conn net.Conn, client bool) {
	var sent, received byte
	send := func(count, size int) {
		for range count {
			must(conn.Write(bytes.Repeat([]byte{sent}, size)))
			sent++
		}
	}
	receive := func(count, size int) {
		for buf := make([]byte, size); count > 0; count-- {
			must(io.ReadFull(conn, buf))
			expect(bytes.Count(buf, []byte{received}) == size, "transfer %d has wrong bytes", received)
			received++
		}
	}
	first, second := receive, send
	if client {
		first, second = send, receive
	}
	for _, round := range [][2]int{{1, 16}, {must(strconv.Atoi(os.Getenv("COUNT"))), must(strconv.Atoi(os.Getenv("SIZE")))}} {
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
