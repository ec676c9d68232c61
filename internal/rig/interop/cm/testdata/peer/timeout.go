package main

import (
	"context"
	"fmt"

	"github.com/verbena/verbena/cm"
)

// tellTimeout accepts a connection, and prints the ACK timeout that its QP was given.
func tellTimeout(ctx context.Context, address string) {
	ln := must(cm.Listen(ctx, address))
	fmt.Println("listening")
	conn := must(must(ln.Next(ctx)).Accept(ctx, nil))
	fmt.Println("timeout:", must(conn.QP().Query()).Timeout)
}

// dialEndless asks for QPs that never time out.
func dialEndless(ctx context.Context, address string) {
	<-must(cm.Dial(ctx, address, cm.WithACKTimeout(0))).Done()
}
