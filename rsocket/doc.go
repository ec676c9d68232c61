// Package rsocket is net.Listener and net.Conn over RDMA. It speaks the stream
// protocol of librdmacm's rsockets, so the peer may be a C program that calls
// rsocket(7), or any program run with librspreload.so.
//
//	ln, err := rsocket.Listen(ctx, ":7471")
//	go http.Serve(ln, handler)
//
//	conn, err := rsocket.Dial(ctx, "192.0.2.1:7471")
//
// Addresses mean what they do in package net, and the device is chosen by address,
// as in package cm. A [Conn] has deadlines, CloseWrite, back-pressure and a
// keepalive. Its errors are a *net.OpError, or io.EOF.
//
// A blocked Read or Write polls for some microseconds, and then sleeps on the
// connection's CQ. Buffers grow while they limit a transfer, unless
// [Config.BufferSize] is set. The buffers of a closed connection, and a device that
// Dial has opened, are kept for 100 ms for the next connection.
package rsocket
