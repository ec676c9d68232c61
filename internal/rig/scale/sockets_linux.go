package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"sync"
	"sync/atomic"

	"github.com/verbena/verbena/internal/rig/worker"
	"github.com/verbena/verbena/rsocket"
)

const (
	greetingSize = 64
	dialers      = 4 // goroutines that open and close connections at once
)

// Sockets is a worker's side of the checks of rsocket, as server or as client.
// Every connection begins with a greeting, which the server echoes.
type Sockets struct {
	mu   sync.Mutex
	held []net.Conn // open, with no goroutine of the rig's

	served chan struct{} // has a value for each connection that the server is done with
}

// A Service says what a server does with its connections.
type Service struct {
	Hold  bool // keep them, where the default is to close each when the client has
	Count int  // how many will come in all
}

// Listen starts a server, which runs until the worker is killed.
func (s *Sockets) Listen(service Service, address *string) error {
	listener, err := rsocket.Listen(context.Background(), "127.0.0.1:0")
	if err != nil {
		return err
	}
	*address = listener.Addr().String()
	s.served = make(chan struct{}, service.Count)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				log.Fatal("server: ", err)
			}
			go func() {
				if err := s.serve(conn, service.Hold); err != nil {
					log.Fatal("server: ", err)
				}
				s.served <- struct{}{}
			}()
		}
	}()
	return nil
}

func (s *Sockets) serve(conn net.Conn, hold bool) error {
	if err := answer(conn); err != nil {
		return err
	}
	if hold {
		s.hold(conn)
		return nil
	}
	_, err := conn.Read(make([]byte, 1))
	if !errors.Is(err, io.EOF) {
		return errors.Join(errors.New("a closed connection did not end with EOF"), err)
	}
	return conn.Close()
}

func (s *Sockets) hold(conn net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held = append(s.held, conn)
}

// Await waits until the server is done with count more connections.
func (s *Sockets) Await(count int, _ *worker.None) error {
	for range count {
		<-s.served
	}
	return nil
}

func answer(conn net.Conn) error {
	greeting := make([]byte, greetingSize)
	if _, err := io.ReadFull(conn, greeting); err != nil {
		return err
	}
	_, err := conn.Write(greeting)
	return err
}

func greet(conn net.Conn) error {
	out, in := make([]byte, greetingSize), make([]byte, greetingSize)
	_, _ = rand.Read(out) // it never fails
	if _, err := conn.Write(out); err != nil {
		return err
	}
	if _, err := io.ReadFull(conn, in); err != nil {
		return err
	}
	if !bytes.Equal(in, out) {
		return errors.New("the echo differs from the greeting")
	}
	return nil
}

// Dials says which connections a client makes.
type Dials struct {
	Address string
	Count   int
	Hold    bool // keep them, where the default is to close each after its echo
}

// Dial makes connections, and greets on each.
func (s *Sockets) Dial(d Dials, _ *worker.None) error {
	var begun atomic.Int64 // shares the count out among the dialers
	ended := make(chan error, dialers)
	for range dialers {
		go func() {
			var err error
			for err == nil && begun.Add(1) <= int64(d.Count) {
				err = s.dialOne(d)
			}
			ended <- err
		}()
	}
	for range dialers {
		if err := <-ended; err != nil {
			return fmt.Errorf("near connection %d of %d: %w", begun.Load(), d.Count, err)
		}
	}
	return nil
}

func (s *Sockets) dialOne(d Dials) error {
	conn, err := rsocket.Dial(context.Background(), d.Address)
	if err != nil {
		return err
	}
	if err := greet(conn); err != nil {
		return err
	}
	if d.Hold {
		s.hold(conn)
		return nil
	}
	return conn.Close()
}

// Probe sends a byte on every connection that is held, and then reads one from
// each. When all ends do so at once, it shows that no connection has died.
func (s *Sockets) Probe(worker.None, *worker.None) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := make([]byte, 1)
	for _, conn := range s.held {
		if _, err := conn.Write(b); err != nil {
			return err
		}
	}
	for _, conn := range s.held {
		if _, err := io.ReadFull(conn, b); err != nil {
			return err
		}
	}
	return nil
}
