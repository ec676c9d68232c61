package rxe_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/rpc"
	"os"
	"os/exec"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

// actorVariable makes the test binary an Actor.
const actorVariable = "VERBENA_TEST_ACTOR"

const actorSize = 1 << 20

// Actor is the far end of a scenario: a device with a region and a CQ, which
// does what the test tells it through net/rpc. That needs exported names.
type Actor struct {
	hca  *verbs.Context
	pd   *verbs.PD
	cq   *verbs.CQ
	mr   *verbs.MR
	qps  map[uint32]*verbs.QP
	conn *cm.Conn
}

// None is the argument or the result of a call that has none.
type None struct{}

// Wiring says what to connect one of an Actor's QPs to.
type Wiring struct {
	QPN  uint32
	Peer verbs.Endpoint
}

// Work is a request, or a receive, for a part of an Actor's region. Its ID is Offset.
type Work struct {
	QPN            uint32
	Op             verbs.Opcode
	Offset, Length int
	Remote         verbs.RemoteBuffer
}

// Departure says how an Actor leaves, once it has polled so many completions.
type Departure struct {
	QPN   uint32
	After int
	How   string
}

// The ways to leave.
const (
	byStaying       = "stays"
	byExit          = "exits"
	byClosingQP     = "closes its QP"
	byResettingQP   = "resets its QP"
	byClosingDevice = "closes its device"
	byDisconnecting = "disconnects"
)

func openContext(options string) (*verbs.Context, error) {
	dev, err := registry.Open(context.Background(), "rxe:"+options)
	if err != nil {
		return nil, err
	}
	defer dev.Close()
	return verbs.Open(dev)
}

// Open opens a device. Any earlier one stays open until the process ends.
func (a *Actor) Open(options string, memory *verbs.RemoteBuffer) error {
	hca, err := openContext(options)
	if err != nil {
		return err
	}
	a.hca = hca
	a.pd = must(hca.AllocPD())
	a.cq = must(hca.CreateCQ(verbs.CQConfig{}))
	a.mr = must(a.pd.Alloc(actorSize, everyRight))
	*memory = a.mr.Remote()
	return nil
}

func (a *Actor) NewQP(_ None, endpoint *verbs.Endpoint) error {
	qp := must(a.pd.CreateQP(verbs.QPConfig{SendCQ: a.cq}))
	a.qps[qp.Num()] = qp
	*endpoint = qp.Endpoint()
	return nil
}

func (a *Actor) Connect(w Wiring, _ *None) error { return a.qps[w.QPN].Connect(w.Peer) }

func (a *Actor) Dial(address string, qpn *uint32) (err error) {
	qp := must(a.pd.CreateQP(verbs.QPConfig{SendCQ: a.cq}))
	a.qps[qp.Num()] = qp
	*qpn = qp.Num()
	a.conn, err = cm.Dial(context.Background(), address, cm.WithQP(qp))
	return err
}

func (a *Actor) Receive(w Work, _ *None) error {
	_, err := a.qps[w.QPN].PostRecv(verbs.RecvWR{ID: uint64(w.Offset), SGL: sgl(a.mr, w.Offset, w.Length)})
	return err
}

// Do posts a request, and returns the next completion.
func (a *Actor) Do(w Work, wc *verbs.WC) error {
	wr := verbs.SendWR{ID: uint64(w.Offset), Op: w.Op, SGL: sgl(a.mr, w.Offset, w.Length), Remote: w.Remote}
	if _, err := a.qps[w.QPN].PostSend(wr); err != nil {
		return err
	}
	return a.Next(None{}, wc)
}

func (a *Actor) Next(_ None, wc *verbs.WC) error {
	ctx, cancel := context.WithTimeout(context.Background(), waitLimit)
	defer cancel()
	var wcs [1]verbs.WC
	_, err := a.cq.Wait(ctx, wcs[:])
	*wc = wcs[0]
	return err
}

// Drain ends a QP, and returns the completions that are left.
func (a *Actor) Drain(qpn uint32, wcs *[]verbs.WC) error {
	err := a.qps[qpn].Drain(context.Background())
	*wcs = pollAll(a.cq)
	return err
}

// Leave polls without sleeping, so that it is gone as soon after the last
// completion as a program can be.
func (a *Actor) Leave(d Departure, _ *None) error {
	var wcs [1]verbs.WC
	for left := d.After; left > 0; {
		if must(a.cq.Poll(wcs[:])) == 0 {
			runtime.Gosched()
			continue
		}
		if err := wcs[0].Err(); err != nil {
			return err
		}
		left--
	}
	switch d.How {
	case byExit:
		os.Exit(0)
	case byClosingQP:
		return a.qps[d.QPN].Close()
	case byResettingQP:
		return a.qps[d.QPN].Modify(verbs.QPAttr{State: verbs.StateReset}, verbs.AttrState)
	case byClosingDevice:
		return a.hca.Close()
	case byDisconnecting:
		return a.conn.Disconnect(context.Background())
	}
	return nil
}

func (a *Actor) Fill(seed byte, _ *None) error {
	scramble(a.mr.Bytes(), seed)
	return nil
}

func (a *Actor) Bytes(w Work, b *[]byte) error {
	*b = a.mr.Bytes()[w.Offset:][:w.Length]
	return nil
}

func (a *Actor) Counter(name string, value *uint64) error {
	*value = counter(a.hca, name)
	return nil
}

// serve returns when the test hangs up, and leaves nothing open.
func (a *Actor) serve(conn io.ReadWriteCloser) {
	a.qps = map[uint32]*verbs.QP{}
	server := rpc.NewServer()
	must(0, server.Register(a))
	server.ServeConn(conn)
	if a.conn != nil {
		_ = a.conn.Close() // the scenario may have closed its device
	}
	if a.hca != nil {
		must(0, a.hca.Close())
	}
}

type pipes struct {
	io.Reader
	io.WriteCloser
}

func serveActor() {
	time.AfterFunc(10*waitLimit, func() { os.Exit(2) }) // in case the test dies during a call
	new(Actor).serve(pipes{os.Stdin, os.Stdout})
	os.Exit(0)
}

// actor is the test's handle on an Actor.
type actor struct {
	t       *testing.T
	client  *rpc.Client
	cmd     *exec.Cmd // nil in this process
	options string
	memory  verbs.RemoteBuffer
}

// actorProcess starts an Actor in a process of its own.
func actorProcess(t *testing.T) *actor {
	cmd := exec.Command(must(os.Executable()))
	// By default the race detector delays an exit by a second.
	cmd.Env = append(os.Environ(), actorVariable+"=1", "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	cmd.Stderr = os.Stderr
	conn := pipes{must(cmd.StdoutPipe()), must(cmd.StdinPipe())}
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have left by itself
		_ = cmd.Wait()
	})
	return &actor{t: t, client: rpc.NewClient(conn), cmd: cmd}
}

// actorGoroutine starts an Actor in the test's process.
func actorGoroutine(t *testing.T) *actor {
	near, far := net.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		new(Actor).serve(far)
	}()
	t.Cleanup(func() {
		require.NoError(t, near.Close())
		if !t.Failed() { // or else a call may never return
			<-done
		}
	})
	return &actor{t: t, client: rpc.NewClient(near)}
}

// begin starts a call. The function that it returns waits for the call's end.
func (a *actor) begin(method string, argument, result any) (end func() error) {
	call := a.client.Go("Actor."+method, argument, result, nil)
	return func() error {
		select {
		case <-call.Done:
			return call.Error
		case <-time.After(waitLimit):
			return errors.New("the actor does not answer")
		}
	}
}

func ask[Result any](a *actor, method string, argument any) (result Result) {
	a.t.Helper()
	require.NoError(a.t, a.begin(method, argument, &result)(), method)
	return result
}

func (a *actor) tell(method string, argument any) {
	a.t.Helper()
	ask[None](a, method, argument)
}

func (a *actor) open(options string) *actor {
	a.t.Helper()
	a.options = options
	a.memory = ask[verbs.RemoteBuffer](a, "Open", options)
	return a
}

func (a *actor) next() verbs.WC { return ask[verbs.WC](a, "Next", None{}) }

func (a *actor) bytes(offset, length int) []byte {
	return ask[[]byte](a, "Bytes", Work{Offset: offset, Length: length})
}

func (a *actor) counter(name string) uint64 { return ask[uint64](a, "Counter", name) }

// join connects qp to a new QP of the actor, and returns that one's number.
func (a *actor) join(qp *verbs.QP, with ...verbs.ConnectOption) uint32 {
	a.t.Helper()
	endpoint := ask[verbs.Endpoint](a, "NewQP", None{})
	a.tell("Connect", Wiring{QPN: endpoint.QPN, Peer: qp.Endpoint()})
	require.NoError(a.t, qp.Connect(endpoint, with...))
	a.awaitPath(qp)
	return endpoint.QPN
}

// awaitPath waits until qp reaches the actor on the path that its options ask for.
func (a *actor) awaitPath(qp *verbs.QP) {
	a.t.Helper()
	if sharesMemory(a.options) {
		awaitSharedMemory(a.t, qp, func() uint64 { return a.counter("shm_frames_received") })
	}
}
