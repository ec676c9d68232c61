// Package verbs moves data with RDMA, on any device that offers the verbs
// interface.
//
//	dev, err := registry.Open(ctx, "")
//	hca, err := verbs.Open(dev)
//	pd, err := hca.AllocPD()
//	mr, err := pd.Alloc(1<<20, verbs.LocalWrite|verbs.RemoteWrite)
//	cq, err := hca.CreateCQ(verbs.CQConfig{Depth: 256})
//	qp, err := pd.CreateQP(verbs.QPConfig{SendCQ: cq})
//	err = qp.Connect(peer) // the other side's qp.Endpoint()
//	n, err := qp.PostSend(verbs.SendWR{Op: verbs.OpSend, SGL: []verbs.SGE{mr.Slice(0, 64)}})
//	n, err = cq.Wait(ctx, wcs)
//
// # Lifetimes
//
// Every method is safe for concurrent use. Close is idempotent, waits for
// running calls and wakes waiters with [ErrClosed]. A [Context] and a [PD] close
// what was created from them. A [CQ], [SRQ] or [MR] that is still in use refuses
// with [ErrBusy], and names its user.
//
// # Who owns a buffer
//
// From the post until the completion is polled, the device does. A wait that
// times out changes nothing: the request is still outstanding. To take buffers
// back early, call [QP.Drain], or close the QP or the region.
//
// # The hot path
//
// Posting and polling take one lock, which is the queue's own, and allocate
// nothing, even for a literal request or an array of completions on the stack.
// (A queue's scratch space grows, once, to its largest batch.)
package verbs
