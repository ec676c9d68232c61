// Blockserver is a block store in memory, served over RDMA, and a client for it.
// It shows the parts of a real server: many clients on one SRQ, a pool of
// registered buffers, goroutines that share a CQ, cancellation with Drain, and
// reconnection.
//
//	go run ./examples/blockserver                          # both ends, on loopback
//	go run ./examples/blockserver -listen 192.0.2.1:7471   # the server alone
//	go run ./examples/blockserver -dial 192.0.2.1:7471     # clients alone
//
// A client sends a small request that names a block and a buffer of its own. The
// server moves the 1 MiB with an RDMA read or write, and sends a reply. So the
// server decides when data moves, and its memory is never open to clients.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"os"
	"os/signal"
	"sync"

	_ "github.com/verbena/verbena/drivers/rxe"
)

func main() {
	listen := flag.String("listen", "", "serve on this `host:port`, through the one device that has the address")
	dial := flag.String("dial", "", "run clients against this `host:port`")
	clients := flag.Int("clients", 8, "how many clients to run")
	blocks := flag.Int("blocks", 64, "how many blocks of 1 MiB the server has, and the clients use")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout, *listen, *dial, *clients, *blocks)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "blockserver:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, listen, dial string, clients, blocks int) error {
	const maxBlocks = 1 << 20
	if clients < 1 || clients > maxClients || blocks < 1 || blocks > maxBlocks {
		return fmt.Errorf("-clients must be from 1 to %d, and -blocks from 1 to %d", maxClients, maxBlocks)
	}
	if listen == "" && dial != "" {
		return exercise(ctx, out, dial, clients, blocks)
	}
	alone := listen != "" && dial == ""
	if listen == "" {
		listen = "127.0.0.1:0"
	}
	s, err := startServer(ctx, listen, blocks)
	if err != nil {
		return err
	}
	if alone {
		announce(out, s.listener.Addr())
		select {
		case <-ctx.Done():
		case <-s.ctx.Done():
		}
	} else {
		err = exercise(ctx, out, s.addr(), clients, blocks)
	}
	return errors.Join(err, s.close())
}

// announce says what is served. A wildcard is heard through several devices, but an SRQ
// and its regions belong to one.
func announce(out io.Writer, addr netip.AddrPort) {
	fmt.Fprintln(out, "serving on", addr)
	if addr.Addr().IsUnspecified() {
		fmt.Fprintln(out, "only through the first kernel device, or else on loopback; "+
			"other clients are rejected, so give -listen the address that they dial")
	}
}

// exercise has each client write its share of the blocks, and read them back.
func exercise(ctx context.Context, out io.Writer, address string, clients, blocks int) error {
	errs := make([]error, clients)
	var wg sync.WaitGroup
	for i := range clients {
		wg.Go(func() {
			c, err := newClient(ctx, address)
			if err != nil {
				errs[i] = err
				return
			}
			defer c.close()
			for block := i; block < blocks && errs[i] == nil; block += clients {
				errs[i] = roundTrip(ctx, c, uint32(block))
			}
		})
	}
	wg.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}
	fmt.Fprintf(out, "%d clients wrote %d blocks of 1 MiB and read them back\n", clients, blocks)
	return nil
}

func roundTrip(ctx context.Context, c *client, block uint32) error {
	want := make([]byte, blockSize)
	_, _ = rand.NewChaCha8([32]byte{byte(block), byte(block >> 8), byte(block >> 16)}).Read(want) // never fails
	copy(c.buffer(), want)
	if err := c.do(ctx, opWrite, block); err != nil {
		return err
	}
	clear(c.buffer())
	if err := c.do(ctx, opRead, block); err != nil {
		return err
	}
	if !bytes.Equal(c.buffer(), want) {
		return fmt.Errorf("block %d came back changed", block)
	}
	return nil
}
