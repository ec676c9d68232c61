package cm_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/cm"
	_ "github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/rig/leakcheck"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

// asServer holds the address on which a child of the test binary is to listen.
const asServer = "CM_TEST_SERVER"

func TestMain(m *testing.M) {
	if address := os.Getenv(asServer); address != "" {
		fmt.Println(serveOne(address))
		return
	}
	if err := os.Unsetenv("VERBENA_DEVICE"); err != nil {
		panic(err)
	}
	cm.HideLinks()
	leakcheck.Main(m)
}

// serveOne prints its address, accepts one connection, and lives until its
// standard input ends.
func serveOne(address string) error {
	ctx := context.Background()
	ln, err := cm.Listen(ctx, address)
	if err != nil {
		return err
	}
	fmt.Println(ln.Addr())
	go func() {
		if req, err := ln.Next(ctx); err == nil {
			_, _ = req.Accept(ctx, nil, cm.WithPrivateData([]byte("child")))
		}
	}()
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// startServer runs serveOne in another process, and returns its first line.
func startServer(t *testing.T, address string) (string, *exec.Cmd) {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), asServer+"="+address)
	_, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	lines := bufio.NewScanner(stdout)
	require.True(t, lines.Scan())
	return lines.Text(), cmd
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// closing requires success, and closes the value when the test ends.
func closing[T io.Closer](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, value.Close()) })
		return value
	}
}

func openContext(t *testing.T, name string, wrappers ...iface.Wrapper) *verbs.Context {
	dev, err := registry.Open(t.Context(), name)
	require.NoError(t, err)
	defer dev.Close()
	return closing(verbs.Open(iface.Filter(dev, wrappers...)))(t)
}

func listen(t *testing.T, options ...cm.Option) *cm.Listener {
	return closing(cm.Listen(t.Context(), "127.0.0.1:0", options...))(t)
}

// dialLater dials in the background, and returns a function that waits for it.
func dialLater(t *testing.T, address string, options ...cm.Option) func() (*cm.Conn, error) {
	var conn *cm.Conn
	var err error
	ctx, done := patient(t), make(chan struct{})
	go func() {
		defer close(done)
		conn, err = cm.Dial(ctx, address, options...)
	}()
	t.Cleanup(func() {
		if <-done; conn != nil {
			assert.NoError(t, conn.Close())
		}
	})
	return func() (*cm.Conn, error) {
		<-done
		return conn, err
	}
}

func next(t *testing.T, ln *cm.Listener) *cm.Request { return closing(ln.Next(patient(t)))(t) }

func connect(t *testing.T, ln *cm.Listener, address string, options ...cm.Option) (client, server *cm.Conn) {
	dialled := dialLater(t, address, options...)
	server = closing(next(t, ln).Accept(patient(t), nil))(t)
	return closing(dialled())(t), server
}

// ping requires that a message gets from one end to the other.
func ping(t *testing.T, from, to *cm.Conn) {
	t.Helper()
	_, err := to.QP().PostRecv(verbs.RecvWR{})
	require.NoError(t, err)
	_, err = from.QP().PostSend(verbs.SendWR{Op: verbs.OpSendImm, Imm: 42})
	require.NoError(t, err)
	var wcs [1]verbs.WC
	_, err = to.QP().RecvCQ().Wait(patient(t), wcs[:])
	require.NoError(t, err)
	require.NoError(t, wcs[0].Err())
	require.EqualValues(t, 42, wcs[0].Imm)
}

func awaitDone(t *testing.T, conn *cm.Conn) error {
	select {
	case <-conn.Done():
	case <-patient(t).Done():
		t.Fatal("the connection is still up")
	}
	return conn.Err()
}
