package bridge

import (
	"context"
	"errors"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/plugin/internal/crossing"
)

// Method is the name of a control call, typed with its argument and its result.
// Both cross as JSON of at most 4 MiB, so structs can gain fields. A result
// crosses even beside an error.
//
// A value arrives unchanged. One that JSON would change, such as a NaN or a string
// that is not UTF-8, crosses in an exact form. What cannot cross at all fails the
// call with an error that wraps errors.ErrUnsupported, and names the field and the
// remedy: an unexported field that is set and that no marshaler carries, a
// function, a channel, or an interface that holds anything but a basic type.
type Method[In, Out any] string

// None is the argument or the result of a method that has none.
type None struct{}

// Call is what a stub knows of a call, besides its argument.
type Call struct {
	_ struct{}
	// Context ends when the host stops waiting.
	Context context.Context
	// Files are the descriptors that came along. They are closed on return.
	Files []int
}

// Call runs the method in the plugin, which gets copies of up to 16 descriptors.
// A plugin that does not answer within its timeout is killed. If the error wraps
// iface.ErrRemoved, the device counts as removed.
func (m Method[In, Out]) Call(c *Client, in In, files ...int) (Out, error) {
	var out Out
	err := c.end().Call(string(m), &in, &out, files)
	return out, err
}

// Destroy is Call for a method that frees something, and so succeeds on a device
// that has gone.
func (m Method[In, Out]) Destroy(c *Client, in In) error {
	_, err := m.Call(c, in)
	if errors.Is(err, iface.ErrRemoved) {
		return nil
	}
	return err
}

// Wait is Call for a method that may wait for as long as ctx lasts. When ctx
// ends, so does the stub's context, and Wait returns once the stub has: with its
// result if it had one, and else with ctx.Err().
func (m Method[In, Out]) Wait(ctx context.Context, c *Client, in In) (Out, error) {
	var out Out
	err := c.end().Wait(ctx, string(m), &in, &out)
	return out, err
}

// Serve makes f the method. Its calls may overlap.
func (m Method[In, Out]) Serve(s *Server, f func(*Call, In) (Out, error)) {
	s.end().Serve(string(m), func(call crossing.Incoming) (any, error) {
		var in In
		if err := call.Decode(&in); err != nil {
			return nil, err
		}
		out, err := f(&Call{Context: call.Context, Files: call.Files}, in)
		return &out, err
	})
}
