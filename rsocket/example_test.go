package rsocket_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"

	_ "github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/rsocket"
)

// HTTP over RDMA.
func Example() {
	ln, err := rsocket.Listen(context.Background(), "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "hello over RDMA")
	})}
	go func() { _ = server.Serve(ln) }()
	defer server.Close()

	client := &http.Client{Transport: &http.Transport{DialContext: rsocket.Config{}.DialContext}}
	defer client.CloseIdleConnections()
	resp, err := client.Get("http://" + ln.Addr().String())
	if err != nil {
		log.Fatal(err)
	}
	defer resp.Body.Close()
	if _, err := io.Copy(os.Stdout, resp.Body); err != nil {
		log.Fatal(err)
	}
	// Output: hello over RDMA
}
