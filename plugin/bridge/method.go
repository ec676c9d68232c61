package bridge

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/plugin/internal/crossing"
)

// Method is the name of a control call, typed with its argument and its result.
// Both cross as JSON of at most 4 MiB, so structs can gain fields. A result
// crosses even beside an error.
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
	return m.run(c, in, files, c.device.Call)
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
	return m.run(c, in, nil, func(r crossing.Request) ([]byte, error) { return c.device.Wait(ctx, r) })
}

func (m Method[In, Out]) run(c *Client, in In, files []int, send func(crossing.Request) ([]byte, error)) (out Out, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return out, fmt.Errorf("bridge: the argument of %s: %w", m, err)
	}
	body, err = send(crossing.Request{Interface: c.index, Method: string(m), Body: body, Files: files})
	if err != nil && len(body) == 0 {
		return out, err
	}
	if bad := json.Unmarshal(body, &out); bad != nil {
		var zero Out
		return zero, c.Break(fmt.Errorf("the result of %s: %w", m, bad))
	}
	return out, err
}

// Serve makes f the method. Its calls may overlap.
func (m Method[In, Out]) Serve(s *Server, f func(*Call, In) (Out, error)) {
	s.methods[string(m)] = func(ctx context.Context, body []byte, files []int) ([]byte, error) {
		var in In
		if err := json.Unmarshal(body, &in); err != nil {
			return nil, fmt.Errorf("bridge: the argument of %s: %w", m, err)
		}
		out, err := f(&Call{Context: ctx, Files: files}, in)
		body, bad := json.Marshal(out)
		if bad != nil {
			return nil, errors.Join(err, fmt.Errorf("bridge: the result of %s: %w", m, bad))
		}
		return body, err
	}
}
