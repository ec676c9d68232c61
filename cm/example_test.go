package cm_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"net/netip"

	"github.com/verbena/verbena/cm"
	_ "github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/verbs"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func Example() {
	ctx := context.Background()
	ln := must(cm.Listen(ctx, "127.0.0.1:0"))
	defer ln.Close()

	go func() {
		conn := must(cm.Dial(ctx, ln.Addr().String()))
		defer conn.Close()
		must(conn.QP().PostSend(verbs.SendWR{Op: verbs.OpSend, Inline: []byte("hello")}))
		<-conn.Done()
	}()

	// The receive is posted before the client can send.
	req := must(ln.Next(ctx))
	qp := must(req.CreateQP(verbs.QPConfig{}))
	inbox := must(qp.PD().Alloc(64, verbs.LocalWrite))
	must(qp.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{inbox.SGE()}}))
	conn := must(req.Accept(ctx, qp))
	defer conn.Close()

	wcs := make([]verbs.WC, 1)
	must(qp.RecvCQ().Wait(ctx, wcs))
	fmt.Printf("%s\n", inbox.Bytes()[:wcs[0].Len])
	// Output: hello
}

func ExampleRequest_Reject() {
	ctx := context.Background()
	ln := must(cm.Listen(ctx, "127.0.0.1:0"))
	defer ln.Close()
	go func() {
		if err := must(ln.Next(ctx)).Reject([]byte("busy")); err != nil {
			log.Fatal(err)
		}
	}()

	_, err := cm.Dial(ctx, ln.Addr().String())
	if refusal, ok := errors.AsType[*cm.RejectError](err); ok {
		fmt.Printf("%v: %s\n", refusal.Reason, bytes.TrimRight(refusal.PrivateData, "\x00"))
	}
	// Output: the peer's program rejected it (reason 28): busy
}

func ExampleLookup() {
	ctx := context.Background()
	ln := must(cm.Listen(ctx, "127.0.0.1:0", cm.WithProtocol(cm.ProtocolUDP)))
	defer ln.Close()
	cq := must(ln.Context().CreateCQ(verbs.CQConfig{}))
	qp := must(must(ln.Context().AllocPD()).CreateQP(verbs.QPConfig{Type: verbs.UD, SendCQ: cq, QKey: new(uint32(cm.QKey))}))
	go func() {
		if err := must(ln.Next(ctx)).Answer(qp); err != nil {
			log.Fatal(err)
		}
	}()

	dev := must(cm.OpenDevice(ctx, ln.Addr().String()))
	defer dev.Close()
	service := must(cm.Lookup(ctx, dev.Context(), ln.Addr().String()))
	fmt.Printf("found the QP: %t, Q_Key %#x\n", service.QPN == qp.Num(), service.QKey)
	// Output: found the QP: true, Q_Key 0x1234567
}

func ExampleIPHeader() {
	h := cm.IPHeader{Source: netip.MustParseAddrPort("192.0.2.1:4660"), Destination: netip.MustParseAddr("192.0.2.2")}
	fmt.Printf("% x\n", must(h.Encode(cm.LayoutStandard))[:4])
	fmt.Printf("% x\n", must(h.Encode(cm.LayoutIBAL))[:4])
	fmt.Printf("%#x\n", uint64(cm.ProtocolIBAL.Service(80)))
	// Output:
	// 00 40 12 34
	// 34 12 40 00
	// 0x1fc0050
}
