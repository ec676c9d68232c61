package main

import (
	"context"
	"errors"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/verbs"
)

// In ucmatose, once all $CONNECTIONS are up, the server sends its messages, the
// client as many back, and the server disconnects.
const (
	messages    = 10
	messageSize = 100
)

// posted makes a buffer for each message that the QP is to receive.
func posted(qp *verbs.QP, size int) *verbs.MR {
	mr := must(qp.PD().Alloc(messages*size, verbs.LocalWrite))
	for i := range messages {
		must(qp.PostRecv(verbs.RecvWR{ID: uint64(i), SGL: []verbs.SGE{mr.Slice(i*size, size)}}))
	}
	return mr
}

func sendAll(qp *verbs.QP, wr verbs.SendWR) {
	wr.SGL = []verbs.SGE{must(qp.PD().Alloc(messageSize, 0)).SGE()}
	for range messages {
		must(qp.PostSend(wr))
	}
}

func receiveAll(ctx context.Context, qp *verbs.QP, size int) (last verbs.WC) {
	for range messages {
		last = complete(ctx, qp.RecvCQ())
		expect(int(last.Len) == size, "a message of %d bytes", last.Len)
	}
	return last
}

func ucmatoseServer(ctx context.Context, address string) {
	ln := must(cm.Listen(ctx, address))
	defer ln.Close()
	announce("listening", ln.Context())
	var conns []*cm.Conn
	for range setting("CONNECTIONS") {
		req := must(ln.Next(ctx))
		posted(must(req.CreateQP(verbs.QPConfig{})), messageSize)
		conns = append(conns, must(req.Accept(ctx, nil)))
	}
	for _, conn := range conns {
		sendAll(conn.QP(), verbs.SendWR{Op: verbs.OpSend})
	}
	for _, conn := range conns {
		receiveAll(ctx, conn.QP(), messageSize)
	}
	for _, conn := range conns {
		check(conn.Disconnect(ctx))
		check(conn.Close())
	}
}

func ucmatoseClient(ctx context.Context, address string) {
	var conns []*cm.Conn
	for range setting("CONNECTIONS") {
		route := must(cm.Resolve(ctx, address))
		posted(must(route.CreateQP(verbs.QPConfig{})), messageSize)
		conns = append(conns, must(route.Connect(ctx, nil)))
	}
	announce("connected", conns[0].Context())
	for _, conn := range conns {
		receiveAll(ctx, conn.QP(), messageSize)
		sendAll(conn.QP(), verbs.SendWR{Op: verbs.OpSend})
	}
	for _, conn := range conns {
		<-conn.Done()
		expect(errors.Is(conn.Err(), cm.ErrDisconnected), "the connection ended with %v", conn.Err())
		check(conn.Close())
	}
}
