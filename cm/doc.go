// Package cm connects queue pairs by IP address and port, as librdmacm does. Its
// peers may be Go or C programs.
//
//	ln, err := cm.Listen(ctx, ":7471")
//	req, err := ln.Next(ctx)
//	conn, err := req.Accept(ctx, nil)
//
//	conn, err := cm.Dial(ctx, "192.0.2.1:7471")
//
// Addresses mean what they do in package net: ":7471" is all of the host's
// addresses, and "127.0.0.1:7471" stays local.
//
// The device is chosen by address among the drivers that the program imports,
// and shared by all its listeners and connections. [WithDevice] names one instead.
//
// A connection has a default QP unless it is given one. To post receives before
// the peer can send, use [Resolve] or [Listener.Next], create the QP, post, and
// then call [Route.Connect] or [Request.Accept].
//
// [Lookup] and [Request.Answer] find a UD service in the same way. Package
// rsocket builds net.Conn on this package.
//
// On iWARP this package is the only way to connect, and the side that dialled must
// send first: see [verbs.FeatureIWARP].
//
// All methods are safe for concurrent use. A context bounds only the call that
// it is passed to.
package cm
