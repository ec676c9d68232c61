//go:build lab && linux

package field_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/rig/netns"
	"github.com/verbena/verbena/rsocket"
	"github.com/verbena/verbena/verbs"
)

// serveEcho is a role: it returns what one client sends.
func serveEcho(args []string) error {
	ln, err := rsocket.Listen(context.Background(), args[0])
	if err != nil {
		return err
	}
	fmt.Println("listening")
	conn, err := ln.Accept()
	if err != nil {
		return err
	}
	_, _ = io.Copy(conn, conn) // the client tells what went wrong
	netns.Hear()
	return nil
}

// echoThrough is a role: it prints how an exchange with serveEcho went.
func echoThrough(args []string) error {
	fmt.Println(echo(args[0]))
	return nil
}

func echo(address string) error {
	deadline := time.Now().Add(20 * time.Second)
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	conn, err := rsocket.Dial(ctx, address)
	if err != nil {
		return err
	}
	sent, got := make([]byte, 64<<10), make([]byte, 64<<10)
	must(rand.NewChaCha8([32]byte{}).Read(sent))
	if err := conn.SetDeadline(deadline); err != nil {
		return err
	}
	if _, err := conn.Write(sent); err != nil {
		return err
	}
	if _, err := io.ReadFull(conn, got); err != nil {
		return err
	}
	if !bytes.Equal(sent, got) {
		return errors.New("the echo differs")
	}
	return nil
}

// A narrowing is a place where the path between a and b is narrower than the interfaces.
type narrowing string

const (
	routeOfA  narrowing = "the route of a"
	routeOfB  narrowing = "the route of b"
	routerToA narrowing = "the router towards a"
	routerToB narrowing = "the router towards b"
)

// narrowPath returns two hosts whose interfaces have one MTU, and whose path has another.
func narrowPath(t *testing.T, where narrowing, addrOf func(*netns.Host) netip.Addr, wide, narrow int) (a, b *netns.Host) {
	var router *netns.Host
	if where == routeOfA || where == routeOfB {
		a, b = netns.Pair(t, wide)
	} else {
		a, router, b = netns.Routed(t, wide)
	}
	limit := func(on, to *netns.Host, netdev string) {
		// An IPv6 router obeys only an MTU that is locked.
		on.IP(fmt.Sprintf("route add %v dev %s mtu lock %d", addrOf(to), netdev, narrow))
	}
	switch where {
	case routeOfA:
		limit(a, b, netns.Netdev)
	case routeOfB:
		limit(b, a, netns.Netdev)
	case routerToA:
		limit(router, a, "to-a")
	case routerToB:
		limit(router, b, "to-b")
	}
	return a, b
}

func TestAConnectionFitsAPathThatIsNarrowerThanItsInterfaces(t *testing.T) {
	onBothVersions(t, func(t *testing.T, addrOf func(*netns.Host) netip.Addr) {
		for _, where := range []narrowing{routeOfA, routeOfB, routerToB, routerToA} {
			t.Run(string(where), func(t *testing.T) {
				a, b := narrowPath(t, where, addrOf, 9000, 1400)
				address := netip.AddrPortFrom(addrOf(b), 7000).String()
				require.Equal(t, "listening", b.Start("echo", address).Hear())
				assert.Equal(t, "<nil>", a.Start("client", address).Hear())
			})
		}
	})
}

// Both ends of a QP must agree on the MTU, so neither can lower it alone.
func TestAQPWhoseMTUDoesNotFitThePathFailsAndSaysSo(t *testing.T) {
	onBothVersions(t, func(t *testing.T, addrOf func(*netns.Host) netip.Addr) {
		for where, op := range map[narrowing]verbs.Opcode{routeOfA: verbs.OpWrite, routerToB: verbs.OpWrite, routeOfB: verbs.OpRead, routerToA: verbs.OpRead} {
			t.Run(string(where), func(t *testing.T) {
				a, b := narrowPath(t, where, addrOf, 9000, 1400)
				near, far := newEnd(t, a, addrOf(a), ""), newEnd(t, b, addrOf(b), "")
				connect(near, far, verbs.WithMTU(verbs.MTU4096))
				near.post(op, far)
				err := near.outcome()
				require.Error(t, err)
				if op == verbs.OpRead {
					err = far.qp.Err() // whose responses do not fit
				}
				assert.ErrorContains(t, err, "MTU")
				assert.ErrorContains(t, err, "1400")
			})
		}
	})
}
