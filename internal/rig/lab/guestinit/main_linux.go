package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/rig/lab/agent"
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("guestinit: ")
	// The end of process 1 is a kernel panic, which ends QEMU.
	if os.Getpid() == 1 {
		log.Fatal(initialize())
	}
	if len(os.Args) != 2 || os.Args[1] != "serve" {
		log.Fatal("this program is the first process of a lab guest")
	}
	log.Fatal(serve())
}

// initialize leaves the work to a child and reaps orphans, because waiting for
// any process would take exit statuses away from os/exec.
func initialize() error {
	server, err := os.StartProcess("/init", []string{"/init", "serve"},
		&os.ProcAttr{Files: []*os.File{os.Stdin, os.Stdout, os.Stderr}})
	if err != nil {
		return err
	}
	for {
		if pid, _ := unix.Wait4(-1, nil, 0, nil); pid == server.Pid {
			return errors.New("the agent has ended")
		}
	}
}

func serve() error {
	if err := mount("dev", "/dev", "devtmpfs", 0, ""); err != nil {
		return err
	}
	if err := loadModules(); err != nil {
		return err
	}
	port, err := openPort()
	if err != nil {
		return err
	}
	if _, err := port.Write([]byte{agent.Hello}); err != nil {
		return err
	}
	// The host sends nothing more until the second Hello, so the decoder cannot
	// read too far.
	var setup agent.Setup
	if err := json.NewDecoder(port).Decode(&setup); err != nil {
		return fmt.Errorf("reading the setup: %w", err)
	}
	for _, step := range []func(*agent.Setup) error{setClock, reseed, enterHostRoot, setEnvironment, configureNetwork} {
		if err := step(&setup); err != nil {
			return err
		}
	}
	if _, err := port.Write([]byte{agent.Hello}); err != nil {
		return err
	}
	return agent.Serve(port)
}

// loadModules loads the modules in the order of their names.
func loadModules() error {
	names, err := filepath.Glob("/modules/*")
	if err != nil {
		return err
	}
	for _, name := range names {
		image, err := os.ReadFile(name)
		if err != nil {
			return err
		}
		if err := unix.InitModule(image, ""); err != nil {
			return fmt.Errorf("loading %s: %w", name, err)
		}
	}
	return os.RemoveAll("/modules")
}

// openPort waits for the serial port, which the kernel learns of after its
// driver has loaded, and for the host's end of it.
func openPort() (*os.File, error) {
	for range 6000 {
		if names, _ := filepath.Glob("/dev/vport*p1"); len(names) > 0 {
			if fd, err := unix.Open(names[0], unix.O_RDWR|unix.O_CLOEXEC, 0); err == nil {
				return os.NewFile(uintptr(fd), names[0]), nil
			}
		}
		time.Sleep(10 * time.Millisecond)
	}
	return nil, errors.New("no serial port to the host")
}

func setClock(s *agent.Setup) error {
	now := unix.NsecToTimeval(s.Now.UnixNano())
	return os.NewSyscallError("settimeofday", unix.Settimeofday(&now))
}

// reseed keeps guests that were restored from one image from drawing the same
// random numbers.
func reseed(s *agent.Setup) error {
	fd, err := unix.Open("/dev/urandom", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("open /dev/urandom", err)
	}
	defer unix.Close(fd)
	if _, err := unix.Write(fd, s.Entropy); err != nil {
		return os.NewSyscallError("write /dev/urandom", err)
	}
	return os.NewSyscallError("RNDRESEEDCRNG", unix.IoctlSetInt(fd, unix.RNDRESEEDCRNG, 0))
}

func setEnvironment(s *agent.Setup) error {
	unlimited := &unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}
	return errors.Join(
		os.Setenv("PATH", s.Path),
		os.Setenv("HOME", tempDir),
		os.Setenv("TMPDIR", tempDir),
		os.NewSyscallError("setrlimit", unix.Setrlimit(unix.RLIMIT_MEMLOCK, unlimited)),
		os.Chdir(s.Dir),
	)
}
