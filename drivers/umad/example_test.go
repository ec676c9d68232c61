package umad_test

import (
	"context"
	"fmt"
	"log"

	_ "github.com/verbena/verbena/drivers/umad"
	"github.com/verbena/verbena/mad"
	"github.com/verbena/verbena/registry"
)

// List the ports of the kernel's first InfiniBand device.
func Example() {
	dev, err := registry.Open(context.Background(), "umad:")
	if err != nil {
		log.Print(err)
		return
	}
	defer dev.Close()
	ports, err := mad.QueryPorts(dev)
	if err != nil {
		log.Print(err)
		return
	}
	for _, p := range ports {
		fmt.Println(dev, p.Number, p.GUID, p.State)
	}
}
