package ibsim_test

import (
	"context"
	"fmt"
	"log"

	_ "github.com/verbena/verbena/drivers/ibsim"
	"github.com/verbena/verbena/mad"
	"github.com/verbena/verbena/registry"
)

// Attach to a running simulator, and ask the neighbour on port 1 for its name.
func Example() {
	ctx := context.Background()
	dev, err := registry.Open(ctx, "ibsim:")
	if err != nil {
		log.Print(err)
		return
	}
	// The simulator keeps the slot of a device that was not closed.
	defer dev.Close()
	port, err := mad.Open(dev, 0, mad.Options{})
	if err != nil {
		log.Print(err)
		return
	}
	defer port.Close()
	smp, err := port.Bind(mad.ClassSubnet, 1)
	if err != nil {
		log.Print(err)
		return
	}
	var name mad.NodeDescription
	err = smp.Get(ctx, mad.ToRoute(1), 0, &name)
	fmt.Printf("%q %v\n", name, err)
}
