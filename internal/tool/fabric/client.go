package fabric

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/verbena/verbena/mad"
)

// A request that times out is given more rounds, each of the port's attempts.
// Once some request has got through after a loss, the fabric is known to be
// lossy, and silence says less about a node.
const (
	quietRounds = 4
	lossyRounds = 16
)

// batchSize is how many requests go between two reports of progress.
const batchSize = 1024

// Client asks a subnet through one local port. It is for one goroutine.
type Client struct {
	// Progress, if set, is told now and then what has been done so far.
	Progress func(done string)

	port   *mad.Port
	agents map[mad.Class]*mad.Agent
	lossy  bool
}

// NewClient returns a client. Closing the port frees all that it holds.
func NewClient(port *mad.Port) *Client {
	return &Client{port: port, agents: map[mad.Class]*mad.Agent{}}
}

func (c *Client) agent(class mad.Class) (*mad.Agent, error) {
	if a := c.agents[class]; a != nil {
		return a, nil
	}
	version := uint8(1)
	if class == mad.ClassSubnetAdmin {
		version = 2
	}
	a, err := c.port.Bind(class, version)
	if class == mad.ClassSubnet && errors.Is(err, errors.ErrUnsupported) {
		return nil, fmt.Errorf("this needs an InfiniBand port with subnet management: %w", err)
	} else if err != nil {
		return nil, err
	}
	c.agents[class] = a
	return a, nil
}

// A query is one request and what follows from it.
type query struct {
	// request is called for each round. It returns false if there is no longer
	// any need to ask.
	request func(round int) (mad.MAD, bool)
	// answer takes the last result, which may be an error.
	answer func(r mad.Result)

	round int
	last  mad.Result
}

// queries is a list of work, to which answers may add.
type queries []*query

func (q *queries) add(request func(round int) (mad.MAD, bool), answer func(mad.Result)) {
	*q = append(*q, &query{request: request, answer: answer})
}

// drain runs queries, in order, until there are none. Those that time out wait
// until all else is done: by then many are moot, or have another route.
func (c *Client) drain(ctx context.Context, class mad.Class, work *queries, progress func() string) error {
	agent, err := c.agent(class)
	if err != nil {
		return err
	}
	var silent, batch queries
	var requests []mad.MAD
	for len(*work)+len(silent) > 0 {
		if len(*work) == 0 {
			again := c.another(silent) // a failure may add work too
			*work, silent = append(*work, again...), nil
			continue
		}
		batch, requests = batch[:0], requests[:0]
		for len(*work) > 0 && len(batch) < batchSize {
			q := (*work)[0]
			(*work)[0], *work = nil, (*work)[1:]
			if request, needed := q.request(q.round); needed {
				batch, requests = append(batch, q), append(requests, request)
			}
		}
		results, err := c.batch(ctx, agent, requests, progress)
		if ctx.Err() != nil {
			return ctx.Err()
		} else if errors.Is(err, mad.ErrRemoved) || errors.Is(err, mad.ErrClosed) {
			return err
		}
		for i, q := range batch {
			r := results[i]
			if errors.Is(r.Err, mad.ErrTimeout) || r.Err == nil && r.Answer.Status&mad.StatusBusy != 0 {
				q.last = r
				q.round++
				silent = append(silent, q)
				continue
			}
			c.lossy = c.lossy || r.Err == nil && (q.round > 0 || r.Answer.Attempts > 1)
			q.answer(r)
		}
		if c.Progress != nil && progress != nil {
			c.Progress(progress())
		}
	}
	return nil
}

// batch runs requests. Silent nodes can hold a batch up for minutes, so it
// shows meanwhile that it is alive.
func (c *Client) batch(ctx context.Context, agent *mad.Agent, requests []mad.MAD, progress func() string) (results []mad.Result, err error) {
	pointers := make([]*mad.MAD, len(requests))
	for i := range requests {
		pointers[i] = &requests[i]
	}
	if c.Progress == nil || progress == nil {
		return agent.Batch(ctx, pointers)
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		results, err = agent.Batch(ctx, pointers)
	}()
	start, ticks := time.Now(), time.Tick(time.Second)
	for {
		select {
		case <-done:
			return results, err
		case now := <-ticks:
			c.Progress(fmt.Sprintf("%s; waiting for answers for %v", progress(), now.Sub(start).Round(time.Second)))
		}
	}
}

// another returns the queries that get another round, and fails the others.
func (c *Client) another(silent queries) (again queries) {
	rounds := quietRounds
	if c.lossy {
		rounds = lossyRounds
	}
	for _, q := range silent {
		if q.round < rounds {
			again = append(again, q)
		} else if _, needed := q.request(q.round); needed {
			q.answer(q.last)
		}
	}
	return again
}

// get reads one attribute, with the same patience as a sweep.
func (c *Client) get(ctx context.Context, class mad.Class, request mad.MAD, attr mad.Attribute) error {
	var work queries
	var result mad.Result
	work.add(func(int) (mad.MAD, bool) { return request, true }, func(r mad.Result) { result = r })
	if err := c.drain(ctx, class, &work, nil); err != nil {
		return err
	}
	err := result.Decode(attr)
	switch {
	case errors.Is(err, mad.ErrTimeout) && class == mad.ClassSubnet:
		return fmt.Errorf("%v: %w (a port that checks its M_Key ignores a wrong one)", request.Peer, mad.ErrTimeout)
	case errors.Is(err, mad.ErrTimeout):
		return fmt.Errorf("%v: %w", request.Peer, mad.ErrTimeout)
	}
	return err
}

func getRequest(from mad.Target, attr mad.AttrID, modifier uint8) mad.MAD {
	return mad.MAD{Peer: from, Method: mad.MethodGet, Attr: attr, Modifier: uint32(modifier)}
}

// reason says in a few words why a query failed.
func reason(err error) string {
	if status, ok := errors.AsType[mad.Status](err); ok {
		return status.Error()
	}
	if errors.Is(err, mad.ErrTimeout) {
		return mad.ErrTimeout.Error()
	}
	return err.Error()
}
