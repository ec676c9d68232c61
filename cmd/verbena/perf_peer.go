package main

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/verbena/verbena/internal/tool/perf"
)

const (
	ownPeerFlag = "own-peer"
	// peerGrace is how long the peer has to end after its input has.
	peerGrace = 10 * time.Second
)

// A peerProcess is this program again, serving perf over its standard input and
// output. It opens no TCP port, and ends with its parent, however that ends.
type peerProcess struct {
	io.Reader
	io.Writer
	close func() error
}

func (p peerProcess) Close() error { return p.close() }

// A peerFailure is what a peer process said when it could not serve.
type peerFailure struct{ said string }

func (f *peerFailure) Error() string { return "the peer process failed: " + f.said }

// peerArgs passes on the global flags, and those that place the queue pairs.
func (p *perfCommand) peerArgs(cmd *cobra.Command) []string {
	args := append([]string{"perf", "--" + ownPeerFlag}, givenFlags(cmd, func(name string) bool {
		return cmd.InheritedFlags().Lookup(name) != nil || name == "ib-port" || name == "gid-index"
	})...)
	if p.peerDevice != "" {
		args = append(args, "--device="+p.peerDevice)
	}
	return args
}

func (p *perfCommand) startPeer(cmd *cobra.Command) (io.ReadWriteCloser, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	var stderr bytes.Buffer
	peer := exec.Command(self, p.peerArgs(cmd)...)
	peer.Stderr, peer.WaitDelay = &stderr, peerGrace
	in, err := peer.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := peer.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := peer.Start(); err != nil {
		return nil, err
	}
	return peerProcess{out, in, sync.OnceValue(func() error {
		_ = in.Close() // whatever went wrong, Wait tells
		defer time.AfterFunc(peerGrace, func() { _ = peer.Process.Kill() }).Stop()
		err := peer.Wait()
		if said := strings.TrimSpace(stderr.String()); err != nil && said != "" {
			return &peerFailure{strings.TrimPrefix(said, "verbena: ")}
		}
		return err
	})}, nil
}

// serveParent is the peer process.
func (p *perfCommand) serveParent(cmd *cobra.Command) error {
	hca, err := p.openHCA(cmd.Context())
	if err != nil {
		return errors.Join(err, errors.New("to give it another device, use --peer-device"))
	}
	defer hca.Close()
	conn := peerProcess{cmd.InOrStdin(), cmd.OutOrStdout(), func() error { return nil }}
	if perf.Serve(cmd.Context(), hca, conn, p.source(), func(perf.Result) {}) != nil {
		return errReported // to the parent, which prints it
	}
	return nil
}
