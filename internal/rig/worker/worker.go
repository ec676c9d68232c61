// Package worker lets a rig run parts of itself in other processes. A worker is
// the same program, started again, and the rig calls its methods with net/rpc
// over its standard input and output.
//
//	worker.Serve(new(Server), new(Client)) // first in main; returns unless this is a worker
//
//	p, err := worker.Start(ctx, worker.Options{})
//	defer p.Close()
//	err = p.Call("Server.Listen", worker.None{}, &address)
package worker

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/rpc"
	"os"
	"os/exec"
	"slices"
)

const marker = "VERBENA_WORKER"

// None is the argument or the reply of a method that needs none.
type None struct{}

type pipes struct {
	io.Reader
	io.WriteCloser
}

// Serve returns at once unless this process was made by Start. If it was, Serve
// offers the services' methods until the parent goes, and then exits.
func Serve(services ...any) {
	if os.Getenv(marker) == "" {
		return
	}
	server := rpc.NewServer()
	for _, service := range services {
		if err := server.Register(service); err != nil {
			log.Fatal(err)
		}
	}
	server.ServeConn(pipes{fromParent{}, os.Stdout})
	log.Fatal("worker: the parent sent a request that cannot be read")
}

// fromParent is standard input. It ends the process when the parent has gone,
// where net/rpc would first wait for calls that may never return.
type fromParent struct{}

func (fromParent) Read(p []byte) (int, error) {
	n, err := os.Stdin.Read(p)
	if err != nil {
		os.Exit(0)
	}
	return n, nil
}

// Options say how to start a worker.
type Options struct {
	Prefix []string // a command that executes its last argument, such as taskset
	Env    []string // added to the parent's environment
}

// A Process is a running worker. Its standard error is the parent's.
type Process struct {
	ctx    context.Context
	cmd    *exec.Cmd
	client *rpc.Client
}

// Start starts a worker. When ctx ends the worker is killed, and its calls fail.
func Start(ctx context.Context, options Options) (*Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	args := slices.Concat(options.Prefix, []string{self})
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env = slices.Concat(os.Environ(), options.Env, []string{marker + "=1"})
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &Process{ctx: ctx, cmd: cmd, client: rpc.NewClient(pipes{out, in})}, nil
}

// StartMany starts n workers alike. If it fails, none is left.
func StartMany(ctx context.Context, n int, options Options) (Group, error) {
	var g Group
	for range n {
		p, err := Start(ctx, options)
		if err != nil {
			g.Close()
			return nil, err
		}
		g = append(g, p)
	}
	return g, nil
}

// PID returns the worker's process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Call runs a method, such as "Server.Listen", and waits for it. A nil reply
// discards the method's own. Several calls may run at once.
func (p *Process) Call(method string, argument, reply any) error {
	err := p.client.Call(method, argument, reply)
	if err == nil {
		return nil
	}
	if p.ctx.Err() != nil {
		err = context.Cause(p.ctx)
	}
	return fmt.Errorf("%s in process %d: %w", method, p.PID(), err)
}

// Close kills the worker, and waits until it has gone.
func (p *Process) Close() {
	// These fail only to say that the worker is dead, which is the aim.
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}

// A Group is several workers.
type Group []*Process

// Each runs f for all workers at once. It returns the first error without
// waiting for the rest, which may depend on the one that failed; Close ends them.
func (g Group) Each(f func(i int, p *Process) error) error {
	ended := make(chan error, len(g))
	for i, p := range g {
		go func() { ended <- f(i, p) }()
	}
	for range g {
		if err := <-ended; err != nil {
			return err
		}
	}
	return nil
}

// Close closes every worker.
func (g Group) Close() {
	for _, p := range g {
		p.Close()
	}
}
