package mlx_test

import (
	"context"
	"fmt"
	"log"

	_ "github.com/verbena/verbena/drivers/mlx"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

// With the driver's name in front, this driver serves the card even where
// drivers/ibverbs is linked too.
func Example() {
	dev, err := registry.Open(context.Background(), "mlx:mlx5_0")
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
	fmt.Println("opened", dev)
}
