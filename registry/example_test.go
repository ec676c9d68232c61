package registry_test

import (
	"context"
	"fmt"
	"log"

	_ "github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/registry"
)

func ExampleOpen() {
	dev, err := registry.Open(context.Background(), "rxe:mtu=1024")
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()
	first := dev.Interfaces()[0]
	fmt.Println(dev, "offers", first.Name, first.GUID)
	// Output: rxe:rxe_user offers verbs f0ebae86-edb5-4b40-a10a-44d5db3b964e
}

// Wait until a device is there. Those that are present come first.
func ExampleWatch() {
	for change, err := range registry.Watch(context.Background()) {
		if err != nil {
			log.Fatal(err)
		}
		if change.Device.Name == "rxe_user" && !change.Removed {
			fmt.Println("found", change.Device.FullName())
			break
		}
	}
	// Output: found rxe:rxe_user
}

func ExampleParseSpec() {
	fmt.Println(registry.ParseSpec("acme0,lanes=4", "lanes", "mtu"))
	// Output: acme0 map[lanes:4] <nil>
}
