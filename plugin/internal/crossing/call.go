package crossing

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/plugin/internal/value"
)

// Client is the host's end of one interface. A bridge.Client converts to it.
type Client struct {
	device  *Remote
	index   int
	version iface.Version
}

// NewClient returns the end of the interface that has that index in the plugin.
func NewClient(device *Remote, index int, version iface.Version) *Client {
	return &Client{device, index, version}
}

// Device returns the open device.
func (c *Client) Device() *Remote { return c.device }

// Version returns the version of the interface that both programs use.
func (c *Client) Version() iface.Version { return c.version }

// Call runs a method within the plugin's timeout. in and out are pointers.
func (c *Client) Call(method string, in, out any, files []int) error {
	return c.run(Request{Method: method, Files: files}, in, out, c.device.Call)
}

// Wait is Call for a method that may wait for as long as ctx lasts.
func (c *Client) Wait(ctx context.Context, method string, in, out any) error {
	return c.run(Request{Method: method}, in, out, func(r Request) ([]byte, error) { return c.device.Wait(ctx, r) })
}

func (c *Client) run(r Request, in, out any, send func(Request) ([]byte, error)) (err error) {
	r.Interface = c.index
	r.Body, err = c.device.Codec.Encode(in)
	if err != nil {
		return BadArgument(r.Method, err)
	}
	body, err := send(r)
	if err != nil && len(body) == 0 {
		return err
	}
	bad := c.device.Codec.Decode(body, out)
	switch {
	case bad == nil:
		return err
	case errors.Is(bad, value.ErrChanged):
		return errors.Join(err, badResult(r.Method, bad))
	}
	reflect.ValueOf(out).Elem().SetZero()
	return c.device.Break(fmt.Errorf("the result of %s: %w", r.Method, bad))
}

// BadArgument says which call's argument an error is about.
func BadArgument(method string, err error) error {
	return fmt.Errorf("bridge: the argument of %s: %w", method, err)
}

func badResult(method string, err error) error {
	return fmt.Errorf("bridge: the result of %s: %w", method, err)
}

// Server is the plugin's end of one interface. A bridge.Server converts to it.
type Server struct {
	device *Local
	stub   *Stub
}

// NewServer returns an end whose methods go into stub.
func NewServer(device *Local, stub *Stub) *Server { return &Server{device, stub} }

// Device returns the open device.
func (s *Server) Device() *Local { return s.device }

// Version returns the version of the interface that both programs use.
func (s *Server) Version() iface.Version { return s.stub.Version }

// Incoming is a call as a method gets it.
type Incoming struct {
	Context context.Context
	Files   []int
	// Decode sets what its argument points to. Each use gives a copy of its own.
	Decode func(in any) error
}

// Serve adds a method. It returns a pointer to its result, or nil and an error.
func (s *Server) Serve(method string, f func(Incoming) (out any, err error)) {
	codec := s.device.Codec
	s.stub.Methods[method] = func(ctx context.Context, body []byte, files []int) ([]byte, error) {
		decode := func(in any) error {
			if err := codec.Decode(body, in); err != nil {
				return BadArgument(method, err)
			}
			return nil
		}
		out, err := f(Incoming{ctx, files, decode})
		if out == nil {
			return nil, err
		}
		result, bad := codec.Encode(out)
		if bad != nil {
			return nil, errors.Join(err, badResult(method, bad))
		}
		return result, err
	}
}
