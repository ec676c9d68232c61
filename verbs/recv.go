package verbs

import (
	"errors"
	"fmt"
	"sync"

	"github.com/verbena/verbena/verbs/driver"
)

// RecvWR is a request to receive one message.
type RecvWR struct {
	_   struct{}
	ID  uint64 // comes back in the completion
	SGL []SGE  // where the message goes; the post copies the list
}

// maxMessage is the longest message that the specification allows.
const maxMessage = 1 << 31

// firstScratch is the batch for which a queue has scratch space from the start.
const firstScratch = 4

// recvQueue is the posting end of a receive queue, shared or not.
type recvQueue struct {
	mu            sync.Mutex
	refuse        error // why nothing can be posted now
	post          func([]driver.RecvWR) (int, error)
	depth, maxSGE int
	wrs           []driver.RecvWR
	sges          []SGE
}

func (q *recvQueue) init(post func([]driver.RecvWR) (int, error), depth, maxSGE int) {
	q.post, q.depth, q.maxSGE = post, depth, maxSGE
	q.reserve(firstScratch)
}

func (q *recvQueue) reserve(n int) {
	q.wrs, q.sges = make([]driver.RecvWR, n), make([]SGE, n*q.maxSGE)
}

func (q *recvQueue) postAll(wrs []RecvWR) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.refuse != nil {
		return 0, failed("PostRecv", q.refuse)
	}
	for done := 0; done < len(wrs); {
		batch := wrs[done:min(len(wrs), done+q.depth+1)]
		if len(batch) > len(q.wrs) {
			q.reserve(max(len(batch), min(2*len(q.wrs), q.depth)))
		}
		n, err := q.translate(batch)
		if n > 0 {
			accepted, postErr := q.post(q.wrs[:n])
			if postErr != nil {
				n, err = accepted, postErr
			}
		}
		if done += n; err != nil {
			return done, postFailed("PostRecv", done, err)
		}
	}
	return len(wrs), nil
}

// translate copies requests into the scratch space, up to the first bad one.
func (q *recvQueue) translate(wrs []RecvWR) (int, error) {
	free := q.sges
	for i := range wrs {
		sgl := wrs[i].SGL
		if _, err := copySGL(free, sgl, q.maxSGE); err != nil {
			return i, err
		}
		q.wrs[i].ID, q.wrs[i].SGL, free = wrs[i].ID, free[:len(sgl)], free[len(sgl):]
	}
	return len(wrs), nil
}

// copySGL checks a list as it copies it, and returns its length in bytes.
func copySGL(dst, sgl []SGE, maxSGE int) (total uint64, err error) {
	if len(sgl) > maxSGE {
		return 0, fmt.Errorf("%w: it has %d, and the queue was created for %d", ErrTooManySGEs, len(sgl), maxSGE)
	}
	for i := range sgl {
		dst[i] = sgl[i]
		total += uint64(sgl[i].Length)
	}
	if total > maxMessage {
		return 0, fmt.Errorf("%w: an SGE was sliced outside its region, or the SGEs total more than 2^31 bytes", ErrInvalid)
	}
	return total, nil
}

// postFailed names the request in an error. A full queue is no mistake but
// back-pressure, and must not cost an allocation.
func postFailed(call string, index int, err error) error {
	if errors.Is(err, ErrQueueFull) {
		return ErrQueueFull
	}
	return fmt.Errorf("verbs: %s: request %d: %w", call, index, err)
}
