// Loopback-conform is a step for a release pipeline. It runs the suite in a child
// process, and writes report.html and junit.xml to the directory that it is given.
package main

import (
	"context"
	"errors"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"

	_ "example.com/loopback"

	"github.com/verbena/verbena/conformance"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: loopback-conform DIRECTORY")
	}
	if err := run(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, arg string) error {
	harness := conformance.Named("loopback:")
	if arg == "--worker" {
		return conformance.ServeWorker(ctx, harness, os.Stdin, os.Stdout)
	}
	waivers, err := conformance.ReadWaivers("waivers.yaml")
	if err != nil {
		return err
	}
	report, err := conformance.Run(ctx, harness, conformance.Options{
		Worker:  func() *exec.Cmd { return exec.Command(os.Args[0], "--worker") },
		Waivers: waivers,
		Measure: true,
	})
	if err != nil {
		return err
	}
	err = errors.Join(save(filepath.Join(arg, "report.html"), report.WriteHTML), save(filepath.Join(arg, "junit.xml"), report.WriteJUnit))
	if err == nil && !report.OK {
		err = errors.New("the driver does not conform: see report.html")
	}
	return err
}

func save(path string, write func(io.Writer) error) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(write(f), f.Close())
}
