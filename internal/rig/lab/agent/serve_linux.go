package agent

import (
	"encoding/gob"
	"errors"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

// outputGrace is how long an ended command's background children may hold its
// output open.
const outputGrace = 5 * time.Second

type server struct {
	sendMu sync.Mutex
	events *gob.Encoder

	mu      sync.Mutex
	running map[int]*child
}

type child struct {
	pid   int
	stdin io.WriteCloser
	// fed is closed once all earlier input has been written. Input waits in a
	// chain of goroutines, so a command that does not read blocks nobody.
	fed chan struct{}
}

// Serve runs the commands that arrive on conn, until it ends.
func Serve(conn io.ReadWriter) error {
	s := &server{events: gob.NewEncoder(conn), running: map[int]*child{}}
	requests := gob.NewDecoder(conn)
	for {
		var req Request
		if err := requests.Decode(&req); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if req.Start == nil {
			s.control(req)
		} else if err := s.start(req.ID, req.Start); err != nil {
			_ = s.send(Event{ID: req.ID, Ended: true, Error: err.Error()}) // the next Decode fails too
		}
	}
}

func (s *server) send(e Event) error {
	s.sendMu.Lock()
	defer s.sendMu.Unlock()
	return s.events.Encode(e)
}

func (s *server) start(id int, c *Command) error {
	if len(c.Args) == 0 {
		return errors.New("empty command")
	}
	cmd := exec.Command(c.Args[0], c.Args[1:]...)
	cmd.Env = append(os.Environ(), c.Env...)
	cmd.Dir = c.Dir
	cmd.Stdout = writerFunc(func(p []byte) error { return s.send(Event{ID: id, Stdout: p}) })
	cmd.Stderr = writerFunc(func(p []byte) error { return s.send(Event{ID: id, Stderr: p}) })
	cmd.WaitDelay = outputGrace
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if c.PlainUser {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: PlainUser, Gid: PlainUser}
	}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	ch := &child{pid: cmd.Process.Pid, stdin: stdin, fed: make(chan struct{})}
	close(ch.fed)
	s.mu.Lock()
	s.running[id] = ch
	s.mu.Unlock()
	go func() {
		err := cmd.Wait()
		s.mu.Lock()
		delete(s.running, id)
		s.mu.Unlock()
		_ = s.send(endOf(id, cmd.ProcessState, err)) // nobody is left to tell of a failure
	}()
	return nil
}

func endOf(id int, state *os.ProcessState, waitErr error) Event {
	if state == nil {
		return Event{ID: id, Ended: true, Error: waitErr.Error()}
	}
	if ws, ok := state.Sys().(syscall.WaitStatus); ok && ws.Signaled() {
		return Event{ID: id, Ended: true, Status: 128 + int(ws.Signal())}
	}
	return Event{ID: id, Ended: true, Status: state.ExitCode()}
}

// control ignores errors: each means that the command has ended, which its
// last event reports.
func (s *server) control(req Request) {
	s.mu.Lock()
	ch := s.running[req.ID]
	s.mu.Unlock()
	if ch == nil {
		return
	}
	if req.Signal != 0 {
		_ = syscall.Kill(-ch.pid, syscall.Signal(req.Signal))
		return
	}
	earlier, fed := ch.fed, make(chan struct{})
	ch.fed = fed
	go func() {
		defer close(fed)
		<-earlier
		_, _ = ch.stdin.Write(req.Stdin)
		if req.CloseStdin {
			_ = ch.stdin.Close()
		}
	}()
}

type writerFunc func([]byte) error

func (f writerFunc) Write(p []byte) (int, error) {
	if err := f(p); err != nil {
		return 0, err
	}
	return len(p), nil
}
