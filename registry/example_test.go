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

func ExampleParseSpec() {
	fmt.Println(registry.ParseSpec("acme0,lanes=4", "lanes", "mtu"))
	// Output: acme0 map[lanes:4] <nil>
}
