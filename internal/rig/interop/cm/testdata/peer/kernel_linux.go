package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/internal/spin"
	"github.com/verbena/verbena/verbs"
)

func pair(ctx context.Context, ln *cm.Listener, address string, options ...cm.Option) (client, server *cm.Conn) {
	var wg sync.WaitGroup
	wg.Go(func() { client = must(cm.Dial(ctx, address, options...)) })
	server = must(must(ln.Next(ctx)).Accept(ctx, nil))
	wg.Wait()
	return client, server
}

func ping(ctx context.Context, from, to *cm.Conn) {
	must(to.QP().PostRecv(verbs.RecvWR{}))
	must(from.QP().PostSend(verbs.SendWR{Op: verbs.OpSend}))
	complete(ctx, to.QP().RecvCQ())
}

// countIDs returns how many IDs of the kernel have each of the words.
func countIDs(words ...string) (count int) {
	for line := range strings.Lines(string(must(exec.Command("rdma", "resource", "show", "cm_id").Output()))) {
		missing := false
		for _, word := range words {
			missing = missing || !strings.Contains(line, word)
		}
		if !missing {
			count++
		}
	}
	return count
}

func await(ctx context.Context, done func() bool) {
	for !done() {
		check(ctx.Err())
		time.Sleep(20 * time.Millisecond)
	}
}

func descriptors() int {
	spin.Cede() // its first call opens one for good
	return len(must(os.ReadDir("/proc/self/fd")))
}

// credentials drops root with a connection up and requests in the backlog.
func credentials(ctx context.Context, address string) {
	const waiting = 3
	check(must(cm.Listen(ctx, address)).Close())
	before := descriptors()
	ln := must(cm.Listen(ctx, address))
	client, server := pair(ctx, ln, address)
	var wg sync.WaitGroup
	for range waiting {
		wg.Go(func() { check(must(cm.Dial(ctx, address)).Close()) })
	}
	await(ctx, func() bool { return countIDs("CONNECT", "src-addr "+address+" ") == 1+waiting })

	const nobody = 65534
	check(syscall.Setrlimit(8 /* RLIMIT_MEMLOCK */, &syscall.Rlimit{Cur: 1 << 30, Max: 1 << 30}))
	check(syscall.Setgid(nobody))
	check(syscall.Setuid(nobody))

	for range waiting {
		conn := must(must(ln.Next(ctx)).Accept(ctx, nil))
		<-conn.Done()
		check(conn.Close())
	}
	wg.Wait()
	ping(ctx, client, server)
	check(client.Disconnect(ctx))
	<-server.Done()
	expect(errors.Is(server.Err(), cm.ErrDisconnected), "the connection ended with %v", server.Err())
	lateClient, lateServer := pair(ctx, ln, address)
	ping(ctx, lateClient, lateServer)
	check(errors.Join(client.Close(), server.Close(), lateClient.Close(), lateServer.Close(), ln.Close()))
	expect(descriptors() == before, "%d descriptors, after %d", descriptors(), before)
}

// twoDevices has a wildcard listener hear rxe0, which has address, and rxe1,
// which is then removed.
func twoDevices(ctx context.Context, address string) {
	host, port, _ := strings.Cut(address, ":")
	ln := must(cm.Listen(ctx, ":"+port))
	defer ln.Close()
	devices := map[*verbs.Context]bool{}
	var client, server *cm.Conn
	for _, host := range []string{host, "127.0.0.1", "198.51.100.1"} {
		client, server = pair(ctx, ln, host+":"+port)
		ping(ctx, client, server)
		devices[server.Context()] = true
	}
	expect(len(devices) == 3, "%d devices", len(devices))

	remover := exec.Command("rdma", "link", "delete", "rxe1")
	check(remover.Start())
	for _, conn := range []*cm.Conn{client, server} {
		<-conn.Done()
		expect(errors.Is(conn.Err(), cm.ErrRemoved) || errors.Is(conn.Err(), cm.ErrDisconnected), "the connection ended with %v", conn.Err())
		check(conn.Close())
	}
	// The listener must not keep the device from going, and still serves the other.
	check(remover.Wait())
	client, server = pair(ctx, ln, address)
	ping(ctx, client, server)
}

// backlog floods a listener that takes no request.
func backlog(ctx context.Context, address string) {
	const limit, dials = 2, 10
	ln := must(cm.Listen(ctx, address, cm.WithBacklog(limit)))
	defer ln.Close()
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	for range dials {
		wg.Go(func() {
			_, err := cm.Dial(ctx, address)
			expect(errors.Is(err, context.Canceled), "a dial ended with %v", err)
		})
	}
	queued := func() int { return countIDs("CONNECT", "src-addr "+address+" ") }
	await(ctx, func() bool { return countIDs("CONNECT", "dst-addr "+address) == dials && queued() >= limit })
	fmt.Println("queued:", queued())
	cancel()
	wg.Wait()
}

// silence has a QP run out of retries while nobody polls. The kernel raises no event for that.
func silence(ctx context.Context, address string) {
	ln := must(cm.Listen(ctx, address))
	defer ln.Close()
	client, server := pair(ctx, ln, address, cm.WithACKTimeout(10*time.Millisecond))
	check(server.QP().Drain(ctx)) // it answers no more, and has not failed
	must(client.QP().PostSend(verbs.SendWR{Op: verbs.OpSend}))
	await(ctx, func() bool { return client.Err() != nil && server.Err() != nil })
	expect(errors.Is(server.Err(), cm.ErrDisconnected), "the server's end: %v", server.Err())
	must(client.QP().SendCQ().Wait(ctx, make([]verbs.WC, 1)))
	expect(errors.Is(client.Err(), syscall.ETIMEDOUT), "the client's end: %v", client.Err())
	check(errors.Join(client.Close(), server.Close()))
}
