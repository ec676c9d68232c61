package rsocket

import (
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

// besideTCP runs a benchmark over two userspace devices, and over TCP on loopback.
func besideTCP(b *testing.B, run func(b *testing.B, near, far net.Conn)) {
	b.Run("rsocket", func(b *testing.B) {
		near, far := pipe(b, on(b, "rxe:"), on(b, "rxe:"))
		run(b, near, far)
	})
	b.Run("tcp", func(b *testing.B) {
		ln, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(b, err)
		defer ln.Close()
		near, err := net.Dial("tcp", ln.Addr().String())
		require.NoError(b, err)
		defer near.Close()
		far, err := ln.Accept()
		require.NoError(b, err)
		defer far.Close()
		run(b, near, far)
	})
}

func BenchmarkRoundTrip(b *testing.B) {
	besideTCP(b, func(b *testing.B, near, far net.Conn) {
		go func() { _, _ = io.Copy(struct{ io.Writer }{far}, struct{ io.Reader }{far}) }()
		buf := make([]byte, 64)
		for b.Loop() {
			_, _ = near.Write(buf)
			if _, err := io.ReadFull(near, buf); err != nil {
				b.Fatal(err)
			}
		}
	})
}

func BenchmarkStream(b *testing.B) {
	besideTCP(b, func(b *testing.B, near, far net.Conn) {
		go func() {
			for buf, err := make([]byte, 64<<10), error(nil); err == nil; {
				_, err = far.Read(buf)
			}
		}()
		buf := make([]byte, 64<<10)
		b.SetBytes(int64(len(buf)))
		for b.Loop() {
			if _, err := near.Write(buf); err != nil {
				b.Fatal(err)
			}
		}
	})
}
