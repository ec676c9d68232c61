// Hello connects two queue pairs of one device. One sends the other the address
// of a buffer, and the other fills the buffer with an RDMA write.
//
//	go run ./examples/hello
//
// It runs anywhere: without RDMA hardware it uses the userspace device.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	_ "github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	dev, err := registry.Open(ctx, "")
	if err != nil {
		return err
	}
	defer dev.Close()
	hca, err := verbs.Open(dev)
	if err != nil {
		return err
	}
	// This closes all that is made from hca too.
	defer hca.Close()

	client, err := newEnd(hca)
	if err != nil {
		return err
	}
	server, err := newEnd(hca)
	if err != nil {
		return err
	}
	// Two programs would pass their endpoints over TCP, or use package cm.
	if err := errors.Join(client.qp.Connect(server.qp.Endpoint()), server.qp.Connect(client.qp.Endpoint())); err != nil {
		return err
	}

	offered, err := offerBuffer(ctx, client, server)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "the server was sent the address of %d bytes\n", offered.Length)

	n, err := fillBuffer(ctx, server, client, offered, "hello, RDMA")
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "the client's buffer now holds %q\n", client.mr.Bytes()[:n])
	return nil
}

// offerBuffer is a send: it lands in a receive that the other end has posted.
func offerBuffer(ctx context.Context, from, to *end) (offered verbs.RemoteBuffer, err error) {
	if _, err := to.qp.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{to.mr.SGE()}}); err != nil {
		return offered, err
	}
	message, _ := from.mr.Remote().AppendBinary(from.mr.Bytes()[:0]) // it never fails
	if _, err := from.qp.PostSend(verbs.SendWR{Op: verbs.OpSend, SGL: []verbs.SGE{from.mr.SliceOf(message)}}); err != nil {
		return offered, err
	}
	if _, err := from.complete(ctx); err != nil {
		return offered, err
	}
	received, err := to.complete(ctx)
	if err != nil {
		return offered, err
	}
	err = offered.UnmarshalBinary(to.mr.Bytes()[:received.Len])
	return offered, err
}

// fillBuffer is an RDMA write: the writer says where the bytes go. This one has
// immediate data, so that the other end learns of it from a completion.
func fillBuffer(ctx context.Context, from, to *end, buffer verbs.RemoteBuffer, text string) (int, error) {
	if _, err := to.qp.PostRecv(verbs.RecvWR{}); err != nil {
		return 0, err
	}
	n := copy(from.mr.Bytes(), text)
	if _, err := from.qp.PostSend(verbs.SendWR{Op: verbs.OpWriteImm, SGL: []verbs.SGE{from.mr.Slice(0, n)}, Remote: buffer}); err != nil {
		return 0, err
	}
	if _, err := from.complete(ctx); err != nil {
		return 0, err
	}
	written, err := to.complete(ctx)
	return int(written.Len), err
}

// end is one end of a connection.
type end struct {
	mr *verbs.MR
	cq *verbs.CQ
	qp *verbs.QP
}

func newEnd(hca *verbs.Context) (*end, error) {
	pd, err := hca.AllocPD()
	if err != nil {
		return nil, err
	}
	var e end
	if e.mr, err = pd.Alloc(4096, verbs.LocalWrite|verbs.RemoteWrite); err != nil {
		return nil, err
	}
	if e.cq, err = hca.CreateCQ(verbs.CQConfig{}); err != nil {
		return nil, err
	}
	e.qp, err = pd.CreateQP(verbs.QPConfig{SendCQ: e.cq})
	return &e, err
}

// complete waits for the next completion.
func (e *end) complete(ctx context.Context) (verbs.WC, error) {
	var wcs [1]verbs.WC
	if _, err := e.cq.Wait(ctx, wcs[:]); err != nil {
		return verbs.WC{}, err
	}
	return wcs[0], wcs[0].Err()
}
