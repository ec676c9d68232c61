package ibverbs_test

import (
	"context"
	"errors"
	"fmt"

	_ "github.com/verbena/verbena/drivers/ibverbs"
	"github.com/verbena/verbena/registry"
)

// A name that starts with "ibverbs:" goes through libibverbs even where a native
// driver has the device too.
func Example() {
	dev, err := registry.Open(context.Background(), "ibverbs:acme_0")
	if errors.Is(err, registry.ErrNoDevice) {
		fmt.Println("libibverbs has no acme_0")
		return
	}
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(dev.Interfaces(), dev.Close())
	// Output: libibverbs has no acme_0
}
