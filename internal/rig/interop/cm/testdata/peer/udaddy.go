package main

import (
	"context"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/verbs"
)

// In udaddy the client looks the server up and sends datagrams, with its QP
// number as immediate data. The server sends as many back.

const datagramSize = verbs.GRHLen + messageSize

func newUD(hca *verbs.Context) (*verbs.QP, *verbs.MR) {
	qp := must(must(hca.AllocPD()).CreateQP(verbs.QPConfig{
		Type: verbs.UD, QKey: new(uint32(cm.QKey)),
		SendCQ: must(hca.CreateCQ(verbs.CQConfig{})), RecvCQ: must(hca.CreateCQ(verbs.CQConfig{})),
	}))
	return qp, posted(qp, datagramSize)
}

func sendDatagrams(ctx context.Context, qp *verbs.QP, path verbs.AHAttr, qpn, key uint32) {
	sendAll(qp, verbs.SendWR{Op: verbs.OpSendImm, Imm: qp.Num(), AH: must(qp.PD().CreateAH(path)), RemoteQPN: qpn, QKey: key})
	for range messages {
		complete(ctx, qp.SendCQ())
	}
}

func udaddyServer(ctx context.Context, address string) {
	ln := must(cm.Listen(ctx, address, cm.WithProtocol(cm.ProtocolUDP)))
	defer ln.Close()
	qp, inbox := newUD(ln.Context())
	announce("listening", ln.Context())
	check(must(ln.Next(ctx)).Answer(qp))
	wc := receiveAll(ctx, qp, datagramSize)
	expect(wc.Imm == wc.SrcQPN, "QP %#x says that it is %#x", wc.SrcQPN, wc.Imm)
	sendDatagrams(ctx, qp, must(qp.PathFrom(wc, inbox.Bytes()[wc.ID*datagramSize:])), wc.SrcQPN, cm.QKey)
}

func udaddyClient(ctx context.Context, address string) {
	dev := must(cm.OpenDevice(ctx, address))
	defer dev.Close()
	qp, _ := newUD(dev.Context())
	service := must(cm.Lookup(ctx, dev.Context(), address))
	announce("connected", dev.Context())
	sendDatagrams(ctx, qp, service.Path, service.QPN, service.QKey)
	receiveAll(ctx, qp, datagramSize)
}
