// Package mad sends and receives InfiniBand management datagrams.
//
// Open a port of a device, bind a management class, and ask:
//
//	port, err := mad.Open(dev, 0, mad.Options{})
//	smp, err := port.Bind(mad.ClassSubnet, 1)
//
//	var node mad.NodeInfo
//	err = smp.Get(ctx, mad.ToRoute(1, 3), 0, &node)
//
// An [Agent] has three ways to run a transaction: [Agent.Do] waits for one
// answer, [Agent.Batch] for many, and [Agent.Send] hands the answer to a
// [Handler]. All keep within a window, time out, retry, and put the segments of
// a long answer together (RMPP). An agent bound with [WithMethods] also receives
// requests, and answers them with [Agent.Reply].
//
// Every method of Port and Agent is safe for concurrent use.
package mad
