package plugin_test

import (
	"context"
	"fmt"
	"log"

	"github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/plugin"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

func ExampleServe() {
	plugin.Serve(rxe.Driver())
}

func ExampleLoad() {
	ctx := context.Background()
	host, err := plugin.Load(ctx, plugin.Options{}, "/usr/local/lib/verbena")
	if err != nil {
		log.Fatal(err)
	}
	defer host.Close()

	dev, err := registry.Open(ctx, "plugin:")
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()
	hca, err := verbs.Open(dev)
	if err != nil {
		log.Fatal(err)
	}
	defer hca.Close()
	fmt.Println(dev, "has verbs", hca.Version())
}
