// Agent runs in a guest, on the device that its first argument names.
//
//	agent DEVICE serve       answer until standard input ends
//	agent DEVICE ask GID     check a server; ask-long asks only for the longest answer
//	agent DEVICE ignored GID check that requests which nobody answers time out
//	agent DEVICE families IPV6 IPV4
//	                         tell over which family an answer comes
//	agent DEVICE self        ask the local port, and tell whether it requires a GRH
//	agent DEVICE wait GID    wait for an answer until the device is removed
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	_ "github.com/verbena/verbena/drivers/umad"
	"github.com/verbena/verbena/internal/rig/interop/mad/testdata/pattern"
	"github.com/verbena/verbena/mad"
	"github.com/verbena/verbena/registry"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	ctx := context.Background()
	dev := must(registry.Open(ctx, os.Args[1]))
	var peer mad.Target
	if len(os.Args) > 3 {
		must(0, peer.GID.UnmarshalText([]byte(os.Args[3])))
	}
	// Unlike a Get, a Report that nobody serves is not refused.
	report := &mad.MAD{Peer: peer, Method: mad.MethodReport, Attr: mad.AttrNotice}
	agent := func(options mad.Options) *mad.Agent { return must(must(mad.Open(dev, 0, options)).Bind(0x09, 1)) }

	switch os.Args[2] {
	case "serve":
		must(0, pattern.Serve(must(mad.Open(dev, 0, pattern.Options))))
		fmt.Println("serving")
		must(io.Copy(io.Discard, os.Stdin))
	case "ask":
		must(0, pattern.Ask(ctx, must(mad.Open(dev, 0, pattern.Options)), peer, pattern.Sizes...))
	case "ask-long":
		must(0, pattern.Ask(ctx, must(mad.Open(dev, 0, pattern.Options)), peer, 50_000))
	case "ignored":
		_, err := agent(mad.Options{Timeout: 50 * time.Millisecond, Attempts: 3}).Do(ctx, report)
		fmt.Println(err)
	case "families":
		get := &mad.MAD{Peer: peer, Method: mad.MethodGet, Attr: mad.AttrClassPortInfo}
		must(agent(pattern.Options).Do(ctx, get))
		fmt.Println("IPv6: answered")
		must(0, get.Peer.GID.UnmarshalText([]byte(os.Args[4])))
		get.Peer.GIDIndex, get.Peer.HasGIDIndex = 1, true
		if _, err := agent(mad.Options{Timeout: time.Second, Attempts: 1}).Do(ctx, get); errors.Is(err, mad.ErrTimeout) {
			fmt.Println("IPv4: no answer")
		}
	case "self":
		port, a := must(mad.QueryPorts(dev))[0], agent(pattern.Options)
		get := &mad.MAD{Peer: mad.ToPort(port), Method: mad.MethodGet, Attr: mad.AttrClassPortInfo}
		must(a.Do(ctx, get))
		get.Peer = mad.ToLID(port.LID)
		_, err := a.Do(ctx, get)
		fmt.Println("GRH required:", port.GRHRequired, "by LID:", err)
	case "wait":
		a, failed := agent(mad.Options{Timeout: time.Hour}), make(chan error)
		a.Handle(mad.AttrNotice, func(m *mad.MAD) { failed <- m.Err })
		must(0, a.Send(ctx, report))
		fmt.Println("waiting")
		err := <-failed
		fmt.Println("removed:", errors.Is(err, mad.ErrRemoved), "closed:", a.Close())
	}
}
