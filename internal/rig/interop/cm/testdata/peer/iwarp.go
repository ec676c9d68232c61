package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/rsocket"
)

// download has a server write at once, and close, for a client that only reads.
func download(ctx context.Context, address string) {
	want := bytes.Repeat([]byte("0123456"), 100_000)
	ln := must(rsocket.Listen(ctx, address))
	defer ln.Close()
	var wg sync.WaitGroup
	wg.Go(func() {
		conn := must(ln.Accept())
		must(conn.Write(want))
		check(conn.Close())
	})
	conn := must(rsocket.Dial(ctx, ln.Addr().String()))
	expect(bytes.Equal(want, must(io.ReadAll(conn))), "wrong bytes")
	wg.Wait()
	check(conn.Close())
}

// abandon gives up a dial to a silent host, for which Soft-iWARP would wait two minutes.
// The ID and the QP must not last that long.
func abandon(ctx context.Context, address string) {
	dev := must(cm.OpenDevice(ctx, address))
	defer dev.Close()
	dialing, cancel := context.WithCancel(ctx)
	go func() {
		await(ctx, func() bool { return countIDs("CONNECT", "192.0.2.99") == 1 })
		cancel()
	}()
	_, err := cm.Dial(dialing, "192.0.2.99:7")
	expect(errors.Is(err, context.Canceled), "Dial: %v", err)
	soon, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	await(soon, func() bool { return countIDs("192.0.2.99") == 0 })
}

// addrChange waits until a listener and a connection have both heard of a change.
func addrChange(ctx context.Context, address string) {
	ln := must(cm.Listen(ctx, address))
	client, _ := pair(ctx, ln, ln.Addr().String())
	go ln.Next(ctx) //nolint:errcheck // it only makes the listener look
	fmt.Println("connected")
	for _, changed := range []<-chan struct{}{ln.AddrChanged(), client.AddrChanged()} {
		select {
		case <-changed:
		case <-ctx.Done():
			fail(ctx.Err())
		}
	}
}
