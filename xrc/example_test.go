package xrc_test

import (
	"context"
	"fmt"
	"log"

	_ "github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/xrc"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx := context.Background()
	dev, err := registry.Open(ctx, "rxe:")
	check(err)
	defer dev.Close()
	hca, err := verbs.Open(dev)
	check(err)
	defer hca.Close()
	pd, err := hca.AllocPD()
	check(err)
	mr, err := pd.Alloc(4096, verbs.LocalWrite)
	check(err)
	cq, err := hca.CreateCQ(verbs.CQConfig{})
	check(err)

	// The receiver.
	domain, err := xrc.OpenDomain(hca, xrc.DomainConfig{})
	check(err)
	srq, err := domain.CreateSRQ(pd, cq, verbs.SRQConfig{})
	check(err)
	recv, err := domain.CreateRecvQP(verbs.QPConfig{})
	check(err)
	_, err = srq.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{mr.SGE()}})
	check(err)

	// The sender, which has learnt the receiver's endpoint and SRQ number.
	send, err := xrc.CreateSendQP(pd, verbs.QPConfig{SendCQ: cq})
	check(err)
	check(recv.Connect(send.Endpoint()))
	check(send.Connect(recv.Endpoint()))
	_, err = send.PostSend(verbs.SendWR{Op: verbs.OpSend, Flags: verbs.Unsignaled, Inline: []byte("hello"), RemoteSRQ: srq.Num()})
	check(err)

	var wcs [1]verbs.WC
	_, err = cq.Wait(ctx, wcs[:])
	check(err)
	fmt.Printf("%s\n", mr.Bytes()[:wcs[0].Len])
	// Output: hello
}
