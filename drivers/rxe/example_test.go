package rxe_test

import (
	"context"
	"fmt"
	"log"

	"github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

// Open a userspace device with options, through a registry of one's own.
func ExampleDriver() {
	var drivers registry.Registry
	if err := drivers.Register(rxe.Driver()); err != nil {
		log.Print(err)
		return
	}
	dev, err := drivers.Open(context.Background(), "rxe:mtu=1024")
	if err != nil {
		log.Print(err)
		return
	}
	defer dev.Close()
	hca, err := verbs.Open(dev)
	if err != nil {
		log.Print(err)
		return
	}
	defer hca.Close()
	port, err := hca.QueryPort(1)
	fmt.Println(port.State, port.ActiveMTU.Bytes(), err)
	// Output: Active 1024 <nil>
}
