//go:build linux && (amd64 || arm64)

package pvrdma_test

import (
	"context"
	"fmt"
	"log"

	_ "github.com/verbena/verbena/drivers/pvrdma"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

// This needs a virtual machine with the adapter.
func Example() {
	dev, err := registry.Open(context.Background(), "pvrdma:")
	if err != nil {
		log.Fatal(err)
	}
	hca, err := verbs.Open(dev)
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()
	defer hca.Close()
	attr, err := hca.QueryDevice()
	fmt.Println(dev, attr.Opcodes, err)
}
