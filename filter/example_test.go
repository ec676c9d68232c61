package filter_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"

	_ "github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/filter"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

func ExampleCount() {
	dev, err := registry.Open(context.Background(), "rxe:")
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()

	counter := filter.Count(dev)
	hca, err := verbs.Open(counter)
	if err != nil {
		log.Fatal(err)
	}
	defer hca.Close()
	cq, err := hca.CreateCQ(verbs.CQConfig{})
	if err != nil {
		log.Fatal(err)
	}
	for range 3 {
		if _, err := cq.Poll(make([]verbs.WC, 8)); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(counter.Counts()["verbs.CQ.Poll"].Calls, "polls")
	// Output: 3 polls
}

func ExampleTrace() {
	dev, err := registry.Open(context.Background(), "rxe:")
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()

	// This also shows posts and polls. slog.LevelDebug shows the rest.
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: filter.LevelHotPath}))
	hca, err := verbs.Open(filter.Trace(dev, logger))
	if err != nil {
		log.Fatal(err)
	}
	defer hca.Close()
}
